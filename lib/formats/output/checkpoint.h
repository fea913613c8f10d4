#pragma once

#include <map>
#include <memory>
#include <span>

#include "lib/formats/output/manifest.h"
#include "lib/formats/tensors/safetensors_layout.h"

namespace deepscale {

inline constexpr const char* kManifestName = "manifest.json";

/// One copy of a shard, wherever it is kept.
class StoredShard {
 public:
  virtual ~StoredShard() = default;

  /// For a person.
  virtual std::string location() const = 0;
  virtual uint64_t size() const = 0;
  /// The range lies inside it. The bytes stay valid until `release` or the next call. Throws
  /// DamagedCheckpoint if they cannot be had.
  virtual Bytes read(uint64_t offset, uint64_t size) = 0;
  /// Frees the memory that the last `read` took.
  virtual void release() = 0;
  /// Says that this `read` will come, after those that were expected before.
  virtual void expect(uint64_t /*offset*/, uint64_t /*size*/) {}
};

/// The copies of the shard with this name, best first. Throws DamagedCheckpoint rather than return none.
using OpenShard = std::function<std::vector<std::unique_ptr<StoredShard>>(const std::string& file)>;

/// Reads any box of any tensor from a checkpoint, however the ranks that saved it had cut them.
/// Missing and altered files are a DamagedCheckpoint. Other failures of the storage are not.
class CheckpointReader {
 public:
  /// The folder, which may be in a bucket, has the manifest.
  explicit CheckpointReader(const fs::path& folder);
  CheckpointReader(std::string location, Manifest manifest, OpenShard open_shard);

  /// For a person.
  const std::string& location() const { return location_; }
  const Manifest& manifest() const { return manifest_; }

  /// Fills `into`, which has the size of `box`, and checks the checksum of each piece that it touches.
  /// If it throws, `into` may hold anything.
  void read(const std::string& name, const Box& box, std::span<std::byte> into);

  /// Says that this `read` will come, after those that were expected before, so that it may be fetched ahead.
  void expect(const std::string& name, const Box& box);

 private:
  struct Replica {
    std::unique_ptr<StoredShard> shard;
    std::optional<SafetensorsHeader> header;

    const SafetensorsHeader& read_header();
    /// Null unless the shard has it as the index says.
    const TensorPlace* place_of(const Piece& piece, const std::string& dtype);
    void copy(const Piece& piece, const std::string& dtype, const Box& box, std::span<std::byte> into);
  };

  std::vector<Replica>& replicas_of(const std::string& file);
  /// Calls `use` with one copy of the shard after another, until it finds one not to be damaged.
  void with_sound_replica(const std::string& file, const std::function<void(Replica&)>& use);
  const TensorIndex& index_of(int64_t rank);
  /// Those that overlap the box. It reads the indexes of only the shards that may have one.
  std::vector<Piece> pieces_in(const std::string& name, const Box& box);

  std::string location_;
  Manifest manifest_;
  OpenShard open_shard_;
  std::map<std::string, std::vector<Replica>> shards_;
  std::map<int64_t, TensorIndex> indexes_;
};

}  // namespace deepscale
