#include "lib/formats/output/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/url.h"
#include "lib/formats/output/shard.h"
#include "lib/storage/anywhere.h"
#include "lib/storage/checksum.h"
#include "lib/storage/read_ahead.h"
#include "lib/storage/resident.h"

namespace deepscale {
namespace {

fs::path must_exist(fs::path path) {
  if (!anywhere::exists(path)) throw DamagedCheckpoint(path.string() + ": is missing");
  return path;
}

/// Copies what two boxes share, a row at a time, from a source whose bytes come in order.
class BoxCopier {
 public:
  BoxCopier(const Box& source, const Box& target, std::span<std::byte> into, size_t element_size)
      : source_(source),
        target_(target),
        into_(into),
        element_size_(element_size),
        part_(intersect(source, target).value()),
        position_(part_.offset),
        row_length_(part_.size.empty() ? 1 : part_.size.back()),
        rows_left_(element_count(part_.size) / row_length_) {}

  void take(uint64_t offset, Bytes bytes) {
    const uint64_t end = offset + bytes.size();
    for (; rows_left_ > 0; --rows_left_) {
      const uint64_t row = index_in(source_, position_) * element_size_;
      const uint64_t row_end = row + row_length_ * element_size_;
      if (const uint64_t from = std::max(row, offset), to = std::min(row_end, end); from < to) {
        std::memcpy(into_.data() + index_in(target_, position_) * element_size_ + (from - row),
                    bytes.data() + (from - offset), to - from);
      }
      if (row_end > end) return;
      for (int64_t d = std::ssize(position_) - 2; d >= 0; --d) {
        if (++position_[d] < part_.offset[d] + part_.size[d]) break;
        position_[d] = part_.offset[d];
      }
    }
  }

 private:
  const Box& source_;
  const Box& target_;
  std::span<std::byte> into_;
  size_t element_size_;
  Box part_;
  Shape position_;  // of the next row
  int64_t row_length_;
  int64_t rows_left_;
};

/// A piece is read in parts, since it may be as large as an embedding.
void for_each_part_of(const TensorPlace& place,
                      const std::function<void(uint64_t offset, uint64_t size)>& use) {
  for (uint64_t done = 0; done < place.size; done += ReadAhead::kLargestRange)
    use(place.offset + done, std::min(ReadAhead::kLargestRange, place.size - done));
}

class ShardFile final : public StoredShard {
 public:
  explicit ShardFile(fs::path path) : path_(must_exist(std::move(path))), file_(path_) {}

  std::string location() const override { return path_; }
  uint64_t size() const override { return file_.bytes().size(); }
  Bytes read(uint64_t offset, uint64_t size) override { return last_ = file_.bytes().subspan(offset, size); }
  void release() override { release_mapped(last_); }

 private:
  fs::path path_;
  MappedFile file_;
  Bytes last_;
};

class ShardObject final : public StoredShard {
 public:
  ShardObject(const fs::path& url, std::shared_ptr<ReadAhead> ahead) : ahead_(std::move(ahead)) {
    const std::optional<ObjectInfo> found = find_object(url);
    if (!found) throw DamagedCheckpoint(url.string() + ": is missing");
    object_ = *found;
  }

  std::string location() const override { return object_.url; }
  uint64_t size() const override { return object_.size; }
  void release() override {}
  void expect(uint64_t offset, uint64_t size) override { ahead_->expect(object_, offset, size); }
  Bytes read(uint64_t offset, uint64_t size) override { return ahead_->read(object_, offset, size); }

 private:
  ObjectInfo object_;
  std::shared_ptr<ReadAhead> ahead_;
};

OpenShard shards_in(const fs::path& folder) {
  return [folder, ahead = std::make_shared<ReadAhead>()](const std::string& file) {
    std::vector<std::unique_ptr<StoredShard>> only;
    if (is_s3(folder)) {
      only.push_back(std::make_unique<ShardObject>(folder / file, ahead));
    } else {
      only.push_back(std::make_unique<ShardFile>(folder / file));
    }
    return only;
  };
}

}  // namespace

CheckpointReader::CheckpointReader(const fs::path& folder)
    : CheckpointReader(folder,
                       parse_manifest(read_file(must_exist(folder / kManifestName)), folder / kManifestName),
                       shards_in(folder)) {}

CheckpointReader::CheckpointReader(std::string location, Manifest manifest, OpenShard open_shard)
    : location_(std::move(location)), manifest_(std::move(manifest)), open_shard_(std::move(open_shard)) {}

void CheckpointReader::read(const std::string& name, const Box& box, std::span<std::byte> into) {
  const auto found = manifest_.tensors.find(name);
  if (found == manifest_.tensors.end() || found->second.shape.size() != box.size.size() ||
      into.size() != element_count(box.size) * dtype_size(found->second.dtype)) {
    throw DamagedCheckpoint(formatted("{}: lacks {} in the expected type and shape", location_, name));
  }
  int64_t filled = 0;
  for (const Piece& piece : pieces_in(name, box)) {
    with_sound_replica(piece.file,
                       [&](Replica& replica) { replica.copy(piece, found->second.dtype, box, into); });
    filled += element_count(intersect(piece.box, box).value().size);
  }
  if (filled != element_count(box.size)) {
    throw DamagedCheckpoint(formatted("{}: its pieces do not add up to {}", location_, name));
  }
}

void CheckpointReader::expect(const std::string& name, const Box& box) {
  const auto found = manifest_.tensors.find(name);
  if (!is_s3(location_) || found == manifest_.tensors.end() || found->second.shape.size() != box.size.size())
    return;
  for (const Piece& piece : pieces_in(name, box)) {
    Replica& replica = replicas_of(piece.file).front();
    if (const TensorPlace* place = replica.place_of(piece, found->second.dtype))
      for_each_part_of(*place, std::bind_front(&StoredShard::expect, replica.shard.get()));
  }
}

std::vector<Piece> CheckpointReader::pieces_in(const std::string& name, const Box& box) {
  const StoredTensor& tensor = manifest_.tensors.at(name);
  std::vector<Piece> pieces;
  const auto add = [&](const StoredTensor& from) {
    std::ranges::copy_if(from.pieces, std::back_inserter(pieces),
                         [&](const Piece& piece) { return intersect(piece.box, box).has_value(); });
  };
  add(tensor);
  std::set<int64_t> ranks;
  for (const ShardRun& run : tensor.runs)
    std::ranges::copy(run.ranks_near(box), std::inserter(ranks, ranks.end()));
  for (const int64_t rank : ranks) {
    const TensorIndex& index = index_of(rank);
    if (const auto own = index.find(name); own != index.end() && own->second.shape == tensor.shape)
      add(own->second);
  }
  return pieces;
}

const TensorIndex& CheckpointReader::index_of(int64_t rank) {
  if (indexes_.contains(rank)) return indexes_.at(rank);
  with_sound_replica(shard_name(rank), [&](Replica& replica) {
    const std::string text = text_at(replica.read_header().metadata, kShardIndexKey);
    const std::string source = replica.shard->location() + ": its index";
    if (!manifest_.shards.contains(rank) || checksum(bytes_of(text)) != manifest_.shards.at(rank))
      throw DamagedCheckpoint(source + " does not match its checksum");
    indexes_[rank] = parse_index(text, source);
  });
  return indexes_.at(rank);
}

std::vector<CheckpointReader::Replica>& CheckpointReader::replicas_of(const std::string& file) {
  std::vector<Replica>& replicas = shards_[file];
  if (replicas.empty()) {
    for (auto& shard : open_shard_(file)) replicas.push_back({std::move(shard)});
  }
  return replicas;
}

void CheckpointReader::with_sound_replica(const std::string& file, const std::function<void(Replica&)>& use) {
  std::vector<Replica>& replicas = replicas_of(file);
  for (size_t tried = 1;; ++tried) {
    try {
      return use(replicas.front());
    } catch (const DamagedCheckpoint&) {
      if (tried == replicas.size()) throw;
      std::ranges::rotate(replicas, replicas.begin() + 1);  // so that a lost holder is waited for only once
    }
  }
}

const SafetensorsHeader& CheckpointReader::Replica::read_header() {
  try {
    if (!header)
      header = read_safetensors_header(shard->size(), std::bind_front(&StoredShard::read, shard.get()),
                                       shard->location());
    return *header;
  } catch (const InputError& error) {
    throw DamagedCheckpoint(error.what());
  }
}

const TensorPlace* CheckpointReader::Replica::place_of(const Piece& piece, const std::string& dtype) {
  const std::map<std::string, TensorPlace>& places = read_header().tensors;
  const auto found = places.find(piece.key);
  const bool fits = found != places.end() && found->second.info.dtype == dtype &&
                    found->second.info.shape == piece.box.size;
  return fits ? &found->second : nullptr;
}

void CheckpointReader::Replica::copy(const Piece& piece, const std::string& dtype, const Box& box,
                                     std::span<std::byte> into) {
  if (const TensorPlace* place = place_of(piece, dtype)) {
    BoxCopier copier(piece.box, box, into, dtype_size(dtype));
    Checksum sum;
    for_each_part_of(*place, [&](uint64_t offset, uint64_t size) {
      const Bytes part = shard->read(offset, size);
      sum.add(part);
      copier.take(offset - place->offset, part);
      shard->release();
    });
    if (sum.result() == piece.checksum) return;
  }
  throw DamagedCheckpoint(formatted("{}: {} does not match its checksum", shard->location(), piece.key));
}

}  // namespace deepscale
