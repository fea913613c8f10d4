#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "lib/formats/output/manifest.h"
#include "lib/formats/tensors/safetensors.h"

namespace deepscale {

inline constexpr const char* kManifestName = "manifest.json";

/// The part of a tensor that one rank saves.
struct ShardEntry {
  TensorInfo whole;
  Box box;
};

/// Writes and syncs one shard, and returns what the manifest must say of it. `contents` is called for each
/// entry in turn, and what it returns must stay valid until its next call.
TensorIndex write_shard(const fs::path& path, const std::vector<ShardEntry>& entries,
                        const std::function<Bytes(size_t entry)>& contents);

/// Reads any box of any tensor from a checkpoint, however the ranks that saved it had cut them.
/// Missing and altered files are a DamagedCheckpoint. Other failures of the storage are not.
class CheckpointReader {
 public:
  explicit CheckpointReader(fs::path folder);

  const Manifest& manifest() const { return manifest_; }

  /// Fills `into`, which has the size of `box`, and checks the checksum of each piece that it touches.
  void read(const std::string& name, const Box& box, std::span<std::byte> into);

 private:
  Bytes verified_contents(const Piece& piece, const std::string& dtype);

  fs::path folder_;
  Manifest manifest_;
  std::map<std::string, SafetensorsFile> shards_;
  std::set<const Piece*> verified_;
};

}  // namespace deepscale
