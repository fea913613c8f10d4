#include "lib/formats/output/checkpoint.h"

#include <cstring>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/storage/checksum.h"
#include "lib/storage/resident.h"

namespace deepscale {
namespace {

fs::path must_exist(fs::path path) {
  if (!fs::exists(path)) throw DamagedCheckpoint(path.string() + ": is missing");
  return path;
}

/// The number of elements before `position` in the row-major storage of `box`.
int64_t index_in(const Box& box, const Shape& position) {
  int64_t index = 0;
  for (size_t d = 0; d < position.size(); ++d) index = index * box.size[d] + position[d] - box.offset[d];
  return index;
}

/// Copies `part`, which lies in both boxes, a row at a time.
void copy_part(const Box& part, const Box& source_box, Bytes source, const Box& target_box,
               std::span<std::byte> target, size_t element_size) {
  const int64_t row_length = part.size.empty() ? 1 : part.size.back();
  const int64_t rows = element_count(part.size) / row_length;
  Shape position = part.offset;
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(target.data() + index_in(target_box, position) * element_size,
                source.data() + index_in(source_box, position) * element_size, row_length * element_size);
    for (int64_t d = std::ssize(position) - 2; d >= 0; --d) {
      if (++position[d] < part.offset[d] + part.size[d]) break;
      position[d] = part.offset[d];
    }
  }
}

}  // namespace

TensorIndex write_shard(const fs::path& path, const std::vector<ShardEntry>& entries,
                        const std::function<Bytes(size_t entry)>& contents) {
  std::vector<TensorInfo> stored;
  for (const auto& [whole, box] : entries) {
    const bool is_whole = box == Box::whole(whole.shape);
    stored.push_back({is_whole ? whole.name : whole.name + describe(box.offset), whole.dtype, box.size});
  }
  OutputFile file = start_safetensors(path, stored);
  TensorIndex index;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Bytes bytes = contents(i);
    file.write(bytes);
    const TensorInfo& whole = entries[i].whole;
    index.try_emplace(whole.name, whole.dtype, whole.shape)
        .first->second.pieces.push_back({path.filename(), stored[i].name, entries[i].box, checksum(bytes)});
  }
  file.sync();
  return index;
}

CheckpointReader::CheckpointReader(fs::path folder) : folder_(std::move(folder)) {
  const fs::path path = folder_ / kManifestName;
  manifest_ = parse_manifest(read_file(must_exist(path)), path.string());
}

void CheckpointReader::read(const std::string& name, const Box& box, std::span<std::byte> into) {
  const auto found = manifest_.tensors.find(name);
  if (found == manifest_.tensors.end() || found->second.shape.size() != box.size.size() ||
      into.size() != element_count(box.size) * dtype_size(found->second.dtype)) {
    throw DamagedCheckpoint(formatted("{}: lacks {} in the expected type and shape", folder_.string(), name));
  }
  const StoredTensor& tensor = found->second;
  int64_t filled = 0;
  for (const Piece& piece : tensor.pieces) {
    const auto part = intersect(piece.box, box);
    if (!part) continue;
    const Bytes contents = verified_contents(piece, tensor.dtype);
    copy_part(*part, piece.box, contents, box, into, dtype_size(tensor.dtype));
    release_mapped(contents);
    filled += element_count(part->size);
  }
  if (filled != element_count(box.size)) {
    throw DamagedCheckpoint(formatted("{}: its pieces do not add up to {}", folder_.string(), name));
  }
}

Bytes CheckpointReader::verified_contents(const Piece& piece, const std::string& dtype) {
  const fs::path path = folder_ / piece.file;
  if (!shards_.contains(piece.file)) {
    try {
      shards_.try_emplace(piece.file, must_exist(path));
    } catch (const InputError& error) {
      throw DamagedCheckpoint(error.what());
    }
  }
  const auto& tensors = shards_.at(piece.file).tensors();
  const auto found = tensors.find(piece.key);
  if (verified_.contains(&piece)) return found->second.data;
  if (found == tensors.end() || found->second.info.dtype != dtype ||
      found->second.info.shape != piece.box.size || checksum(found->second.data) != piece.checksum) {
    throw DamagedCheckpoint(formatted("{}: {} does not match its checksum", path.string(), piece.key));
  }
  verified_.insert(&piece);
  return found->second.data;
}

}  // namespace deepscale
