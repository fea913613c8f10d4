#include "lib/formats/output/shard.h"

#include <algorithm>

#include "lib/base/format.h"
#include "lib/storage/checksum.h"

namespace deepscale {

std::string shard_name(int64_t rank) { return formatted("shard-{:05}.safetensors", rank); }

ShardLayout::ShardLayout(int rank, std::vector<ShardEntry> entries)
    : rank_(rank), entries_(std::move(entries)) {
  for (const auto& [whole, box, within, share] : entries_) {
    const bool is_whole = box == Box::whole(whole.shape);
    stored_.push_back({is_whole ? whole.name : whole.name + describe(box.offset), whole.dtype, box.size});
  }
  const std::string blank = index_text([](size_t) { return checksum({}); });  // all are equally long
  offsets_ = {stored_.empty() ? 0 : safetensors_header(stored_, {{kShardIndexKey, blank}}).size()};
  for (const TensorInfo& tensor : stored_)
    offsets_.push_back(offsets_.back() + element_count(tensor.shape) * dtype_size(tensor.dtype));
}

std::span<std::byte> ShardLayout::bytes_of_entry(size_t entry, std::span<std::byte> shard) const {
  return shard.subspan(offsets_[entry], offsets_[entry + 1] - offsets_[entry]);
}

std::string ShardLayout::index_text(const std::function<std::string(size_t)>& checksum_of_entry) const {
  TensorIndex index;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const TensorInfo& whole = entries_[i].whole;
    index.try_emplace(whole.name, whole.dtype, whole.shape)
        .first->second.pieces.push_back(
            {shard_name(rank_), stored_[i].name, entries_[i].box, checksum_of_entry(i)});
  }
  return to_text(index_json(index));
}

void ShardLayout::seal(std::span<std::byte> shard, Manifest& manifest) const {
  if (entries_.empty()) return;
  const std::string index = index_text([&](size_t entry) { return checksum(bytes_of_entry(entry, shard)); });
  std::ranges::copy(bytes_of(safetensors_header(stored_, {{kShardIndexKey, index}})), shard.begin());
  manifest.shards[rank_] = checksum(bytes_of(index));
  for (const auto& [whole, box, within, share] : entries_) {
    StoredTensor& tensor = manifest.tensors.try_emplace(whole.name, whole.dtype, whole.shape).first->second;
    tensor.add(share.size() > 0 ? ShardRun{within, share.begin, share.size(), rank_}
                                : ShardRun{box, 0, element_count(box.size), rank_});
  }
}

}  // namespace deepscale
