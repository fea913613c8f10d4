#pragma once

#include "lib/formats/output/manifest.h"
#include "lib/formats/tensors/safetensors.h"

namespace deepscale {

/// The file that a rank saves.
std::string shard_name(int64_t rank);

/// The entry of a shard's metadata that has the TensorIndex of its pieces, as text.
inline constexpr const char* kShardIndexKey = "index";

/// The part of a tensor that one rank saves.
struct ShardEntry {
  TensorInfo whole;
  Box box;
  /// The share of a larger box that it belongs to, as in a ShardRun. Without one, it stands for itself.
  Box within;
  Range share;

  bool operator==(const ShardEntry& other) const {
    return whole.name == other.whole.name && box == other.box;
  }
};

/// Where a shard's header and entries lie, so that the file can be put together in memory.
class ShardLayout {
 public:
  ShardLayout(int rank, std::vector<ShardEntry> entries);

  const std::vector<ShardEntry>& entries() const { return entries_; }
  /// 0 without entries, since a rank then saves no file.
  size_t size() const { return offsets_.back(); }

  std::span<std::byte> bytes_of_entry(size_t entry, std::span<std::byte> shard) const;
  /// Writes the header of a shard whose entries are all filled, and adds it to the manifest.
  void seal(std::span<std::byte> shard, Manifest& manifest) const;

 private:
  std::string index_text(const std::function<std::string(size_t entry)>& checksum_of_entry) const;

  int rank_;
  std::vector<ShardEntry> entries_;
  std::vector<TensorInfo> stored_;
  std::vector<size_t> offsets_;  // of each entry, and of the end
};

}  // namespace deepscale
