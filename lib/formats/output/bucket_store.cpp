#include "lib/formats/output/bucket_store.h"

#include <atomic>

#include "lib/base/format.h"
#include "lib/formats/output/bucket_export.h"
#include "lib/formats/output/shard.h"

namespace deepscale {

bool is_left_over(const fs::path& inside, const Head& head) {
  const std::vector<fs::path> parts(inside.begin(), inside.end());
  const std::string name = inside.filename();
  if (inside == kBestName) return true;  // came with a copied folder, and the head has taken it over
  if (name != kManifestName && !(name.starts_with("shard-") && name.ends_with(".safetensors"))) return false;
  const std::optional<int64_t> step = number_in_name(parts.front(), "step-");
  if (!step) return false;
  if (parts.size() == 2) return head.pruned_copies.contains(*step);
  const auto generation = parts.size() == 3 ? number_in_name(parts[1], "generation-") : std::nullopt;
  if (!generation || head.damaged.contains({*step, *generation})) return false;
  const auto published = head.checkpoints.find(*step);
  if (published != head.checkpoints.end() && published->second == *generation) return false;
  const bool may_be_under_way = head.checkpoints.empty() || *step > head.checkpoints.rbegin()->first;
  return *generation < head.generation || (*generation == head.generation && !may_be_under_way);
}

BucketStore::BucketStore(OutputFolder folder, const Claimant& claimant, HostGroup users, int64_t keep,
                         OnProgress on_progress)
    : BucketStore(std::move(folder), 0, std::move(users), keep, std::move(on_progress)) {
  generation_ = claim_.emplace(folder_, claimant, on_progress_).number();
}

BucketStore::BucketStore(OutputFolder folder, int64_t generation, HostGroup users, int64_t keep,
                         OnProgress on_progress)
    : folder_(std::move(folder)),
      users_(std::move(users)),
      keep_(keep),
      on_progress_(std::move(on_progress)),
      generation_(generation) {}

std::vector<int64_t> BucketStore::list() {
  Json::parse(users_.text_of_rank_0(claim_ ? to_text(claim_->head().checkpoints) : "")).get_to(listed_);
  return Head{.checkpoints = listed_}.steps();
}

CheckpointReader BucketStore::open(int64_t step) {
  return CheckpointReader(checkpoint_url(folder_, step, listed_[step]));
}

std::shared_ptr<Pages> BucketStore::allocate(size_t size) {
  if (!shard_ || shard_->bytes().size() != size) shard_ = std::make_shared<Pages>(size);
  return shard_;
}

void BucketStore::blame_successor(const std::function<void()>& work) const {
  try {
    work();
  } catch (const StoreError& error) {
    if (error.kind() != StoreError::Kind::kAbsent || read_head(folder_).generation == generation_) throw;
    throw Superseded(formatted("a later attempt has taken over {}", folder_.root().string()));
  }
}

void BucketStore::commit(Manifest manifest) {
  const int64_t step = manifest.step;
  const fs::path own = checkpoint_url(folder_, step, generation_);
  const Bytes bytes = shard_->bytes();
  std::atomic<int64_t> sent = 0;
  const auto on_bytes = [&](uint64_t count) {
    on_progress_("saving a checkpoint", sent.fetch_add(static_cast<int64_t>(count)), std::ssize(bytes));
  };
  if (!bytes.empty())
    blame_successor([&] { put_object(own / shard_name(users_.rank()), bytes, "", on_bytes); });
  const std::string whole =
      users_.reduce(shard_manifest_text(std::move(manifest), users_.rank()), merge_manifests);
  if (claim_) {
    blame_successor([&] { put_object(own / kManifestName, bytes_of(whole)); });
    if (metrics_) metrics_->flush();
    claim_->change([&](Head& head) {
      head.checkpoints[step] = generation_;
      head.prune(keep_);
    });
    sweep();
  }
  users_.barrier();  // no rank exits, and so ends the attempt, before it is published
}

void BucketStore::sweep() {
  const Head head = claim_.value().head();
  const auto is_dead = [&](const fs::path& url) {
    return is_left_over(url.lexically_relative(folder_.checkpoints()), head);
  };
  std::vector<fs::path> dead;
  for (const ObjectInfo& object : list_objects(folder_.checkpoints(), true).objects) {
    if (is_dead(object.url)) dead.push_back(object.url);
  }
  remove_objects(dead);
  std::vector<OpenUpload> uploads = list_uploads(folder_.checkpoints());
  // An upload that was begun twice, because a reply was lost, stays open beside the published object.
  std::set<fs::path> published;
  for (const auto& [step, generation] : head.checkpoints)
    published.insert(checkpoint_url(folder_, step, generation));
  std::erase_if(uploads, [&](const OpenUpload& upload) {
    return !is_dead(upload.url) && !published.contains(upload.url.parent_path());
  });
  for_each_at_once(uploads.size(), [&](size_t index) { abort_upload(uploads[index]); });
}

// A start seldom has anything to prune, and should not wait for a sweep.
void BucketStore::prune() {
  Head pruned = claim_.value().head();
  const size_t before = pruned.checkpoints.size();
  pruned.prune(keep_);
  if (pruned.checkpoints.size() == before) return;
  claim_->change([&](Head& head) { head.prune(keep_); });
  sweep();
}

fs::path BucketStore::set_aside(int64_t step) {
  claim_.value().change([&](Head& head) {
    head.checkpoints.erase(step);
    head.damaged.emplace(step, listed_[step]);
  });
  return checkpoint_url(folder_, step, listed_[step]);
}

void BucketStore::set_best(const std::optional<BestCheckpoint>& best) {
  if (best || claim_.value().head().best) claim_.value().change([&](Head& head) { head.best = best; });
}

bool BucketStore::has_export(int64_t step, const std::string& settings, Export kind) const {
  return is_exported_to_bucket(claim_.value(), step, settings, kind);
}

std::vector<fs::path> BucketStore::put_export(const HostGroup& writers, int64_t step,
                                              const std::string& settings, Export kind, int64_t /*size*/,
                                              const std::function<void(NewFiles&)>& write) {
  std::vector<fs::path> set_aside;
  const auto write_together = [&](StagedObjects& staged) {
    writers.barrier();  // earlier uploads have been aborted
    write(staged);
    for (const std::string& files : writers.gather(to_text(staged.hand_over())))
      staged.adopt(Json::parse(files));
  };
  blame_successor([&] {
    if (writers.rank() == 0) {
      set_aside = export_to_bucket(claim_.value(), step, settings, kind, write_together);
    } else {
      StagedObjects staged(export_path(folder_, kind));
      write_together(staged);
    }
  });
  return set_aside;
}

void BucketStore::finish() {
  if (metrics_) metrics_->flush();
  sweep();
  for (const fs::path& place :
       {folder_.bookkeeping(), folder_.model(), export_path(folder_, Export::kAdapter)})
    abort_earlier_uploads(claim_.value(), place);
}

void BucketStore::release() {
  try {
    if (claim_) claim_->change([](Head& head) { head.is_released = true; });
  } catch (const std::exception&) {
    return;  // the next job listens for beats instead
  }
}

}  // namespace deepscale
