#pragma once

#include <functional>
#include <string>

#include "lib/storage/file.h"

namespace deepscale {

/// XXH3 (64 bits) in hexadecimal, as `xxhsum -H3` prints it. It finds damage; it is no defence.
std::string checksum(Bytes bytes);

/// Bytes that may be too many for memory.
struct Contents {
  size_t size = 0;
  std::function<std::string(size_t offset, size_t count)> checksum;
};

/// For bytes of a MappedFile, and no others.
Contents mapped_contents(Bytes bytes);

/// A checksum of the size and of evenly spread samples, which tells files apart without reading them whole.
/// Up to a mebibyte it covers every byte.
std::string fingerprint(const Contents& contents);

}  // namespace deepscale
