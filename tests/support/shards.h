#pragma once

#include <algorithm>

#include "lib/formats/output/shard.h"

namespace deepscale {

/// Puts a shard together in `memory`, which has the layout's size, and adds it to the manifest.
inline void assemble_shard(const ShardLayout& layout, const std::function<Bytes(size_t entry)>& contents,
                           std::span<std::byte> memory, Manifest& manifest) {
  for (size_t i = 0; i < layout.entries().size(); ++i)
    std::ranges::copy(contents(i), layout.bytes_of_entry(i, memory).begin());
  layout.seal(memory, manifest);
}

inline void write_shard(const fs::path& folder, int rank, const std::vector<ShardEntry>& entries,
                        const std::function<Bytes(size_t entry)>& contents, Manifest& manifest) {
  const ShardLayout layout(rank, entries);
  std::vector<std::byte> memory(layout.size());
  assemble_shard(layout, contents, memory, manifest);
  write_new_file(folder / shard_name(rank), text_of(memory));
}

}  // namespace deepscale
