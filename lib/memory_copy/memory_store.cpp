#include "lib/memory_copy/memory_store.h"

#include <algorithm>

#include "lib/base/format.h"
#include "lib/formats/output/shard.h"

namespace deepscale {
namespace {

std::string location_of(const ShardSource& source) {
  return formatted("{} in the memory of {}", shard_name(source.shard.id.rank), source.holder.address);
}

}  // namespace

class MemoryStore::RemoteShard final : public StoredShard {
 public:
  RemoteShard(const MemoryStore& store, ShardSource source) : store_(store), source_(std::move(source)) {}

  std::string location() const override { return location_of(source_); }
  uint64_t size() const override { return source_.shard.size; }
  void release() override { last_.reset(); }

  Bytes read(uint64_t offset, uint64_t size) override {
    last_.emplace(size);
    store_.read(source_, false, offset, last_->bytes());
    return last_->bytes();
  }

 private:
  const MemoryStore& store_;
  ShardSource source_;
  std::optional<Pages> last_;
};

MemoryStore::MemoryStore(Descriptor agent, int attempt, HostGroup users)
    : agent_(std::move(agent)), attempt_(attempt), users_(std::move(users)) {}

Json MemoryStore::answer_to(const Json& request, Descriptor* passed) const {
  agent_.send_frame(to_text(request));
  return receive_answer(passed);
}

Json MemoryStore::receive_answer(Descriptor* passed) const {
  return Json::parse(agent_.receive_frame(SIZE_MAX, passed));
}

std::vector<int64_t> MemoryStore::list() {
  // Each rank has a share of the agents asked, so that every one is asked once.
  const Json answer = answer_to({{"verb", "list"}, {"rank", users_.rank()}, {"ranks", users_.size()}});
  own_pod_ = answer.at("pod");
  std::vector<Inventory> inventories;
  for (const std::string& text : users_.all_gather_values(to_text(answer.at("inventories")))) {
    for (const Json& inventory : Json::parse(text)) inventories.push_back(inventory);
  }
  listed_ = usable_copies(inventories);
  std::vector<int64_t> steps;
  for (WholeCopy& copy : listed_) {
    steps.push_back(copy.id.step);
    for (std::vector<ShardSource>& sources : copy.shards)
      std::ranges::stable_partition(sources,
                                    [&](const ShardSource& each) { return each.holder.pod_uid == own_pod_; });
  }
  std::ranges::sort(steps, std::greater<>());
  return steps;
}

void MemoryStore::read(const ShardSource& from, bool is_manifest, uint64_t offset,
                       std::span<std::byte> into) const {
  for (uint64_t done = 0; done < into.size(); done += kLargestRead) {
    const std::span<std::byte> part = into.subspan(done, std::min(kLargestRead, into.size() - done));
    const Json answer = answer_to({{"verb", "read"},
                                   {"holder", from.holder},
                                   {"shard", from.shard.id},
                                   {"manifest", is_manifest},
                                   {"offset", offset + done},
                                   {"size", part.size()}});
    if (answer.contains("error"))
      throw DamagedCheckpoint(location_of(from) + ": " + text_at(answer, "error"));
    agent_.receive(part);
  }
}

std::string MemoryStore::manifest_of(const std::vector<ShardSource>& sources) const {
  for (const ShardSource& source : sources) {
    try {
      std::string text(source.shard.manifest_size, '\0');
      read(source, true, 0, std::as_writable_bytes(std::span(text)));
      if (parse_manifest(text, "").step == source.shard.id.copy.step) return text;
    } catch (const DamagedCheckpoint&) {
      continue;
    }
  }
  return "";
}

const WholeCopy* MemoryStore::listed(int64_t step) const {
  const auto found = std::ranges::find(listed_, step, [](const WholeCopy& each) { return each.id.step; });
  return found == listed_.end() ? nullptr : &*found;
}

CheckpointReader MemoryStore::open(int64_t step) {
  if (listed(step) == nullptr) throw DamagedCheckpoint(formatted("no copy of step {} is whole", step));
  const WholeCopy& copy = *listed(step);
  // Every rank must get to the end, so a manifest that is lacking spoils the whole and throws nothing.
  const auto merge = [](const std::vector<std::string>& texts) {
    return std::ranges::any_of(texts, &std::string::empty) ? "" : merge_manifests(texts);
  };
  const Range share = share_of(std::ssize(copy.shards), users_.size(), users_.rank());
  std::vector<std::string> own;
  for (int64_t rank = share.begin; rank < share.end; ++rank) own.push_back(manifest_of(copy.shards[rank]));
  const std::string whole = users_.all_reduce(own.empty() ? manifest_text({}) : merge(own), merge);
  const std::string location = formatted("the copy of step {} in the agents' memory", step);
  std::map<std::string, std::vector<ShardSource>> files;
  for (int rank = 0; rank < std::ssize(copy.shards); ++rank) files[shard_name(rank)] = copy.shards[rank];
  return {location, parse_manifest(whole, location),
          [this, files = std::move(files)](const std::string& file) {
            std::vector<std::unique_ptr<StoredShard>> replicas;
            if (!files.contains(file)) throw DamagedCheckpoint(file + ": is in no agent's memory");
            for (const ShardSource& source : files.at(file))
              replicas.push_back(std::make_unique<RemoteShard>(*this, source));
            return replicas;
          }};
}

std::shared_ptr<Pages> MemoryStore::allocate(size_t size) {
  constexpr size_t kMostMapped = 2;
  Descriptor file;
  const int64_t number =
      answer_to({{"verb", "allocate"}, {"rank", users_.rank()}, {"size", size}}, &file).at("buffer");
  std::shared_ptr<Pages> pages =
      mapped_.contains(number) ? mapped_[number] : std::make_shared<Pages>(size, file);
  mapped_[number] = pages;
  if (mapped_.size() > kMostMapped) mapped_.erase(mapped_.begin());
  return pages;
}

void MemoryStore::commit(Manifest manifest) {
  agent_.send_frame(to_text(
      {{"verb", "commit"}, {"step", manifest.step}, {"rank", users_.rank()}, {"ranks", users_.size()}}));
  agent_.send_frame(shard_manifest_text(std::move(manifest), users_.rank()));
  is_replicated_ = receive_answer().at("replicated");
}

void MemoryStore::settle(int64_t step) {
  const CopyId base = listed(step) != nullptr ? listed(step)->id : CopyId{attempt_, step};
  listed_.clear();
  answer_to({{"verb", "settle"}, {"base", base}});
}

}  // namespace deepscale
