#pragma once

#include <sys/mman.h>

#include <cstdint>

#include "lib/storage/file.h"

namespace deepscale {

/// For bytes of a MappedFile, and no others, that have been read: they stay valid, but no longer count as
/// this process's resident memory.
inline void release_mapped(Bytes bytes) {
  constexpr size_t kPage = 65536;  // the largest in use
  const size_t skipped = -reinterpret_cast<uintptr_t>(bytes.data()) % kPage;
  if (bytes.size() < skipped + kPage) return;
  madvise(const_cast<std::byte*>(bytes.data()) + skipped, (bytes.size() - skipped) / kPage * kPage,
          MADV_DONTNEED);
}

}  // namespace deepscale
