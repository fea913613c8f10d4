#pragma once

#include "lib/formats/output/bucket_claim.h"
#include "lib/formats/output/durable_store.h"
#include "lib/formats/output/metrics_segments.h"

namespace deepscale {

/// An output folder in a bucket. Each generation writes its shards and manifests under names of its own, and
/// publishes them through the head. Rank 0 removes what the head does not name after each commit.
class BucketStore final : public DurableStore {
 public:
  /// For rank 0, which claims the folder.
  BucketStore(OutputFolder folder, const Claimant& claimant, HostGroup users, int64_t keep,
              OnProgress on_progress = ignore_progress);
  /// For the others.
  BucketStore(OutputFolder folder, int64_t generation, HostGroup users, int64_t keep,
              OnProgress on_progress = ignore_progress);

  int64_t generation() const { return generation_; }

  std::vector<int64_t> list() override;
  CheckpointReader open(int64_t step) override;
  std::shared_ptr<Pages> allocate(size_t size) override;
  void commit(Manifest manifest) override;

  const OutputFolder& folder() const override { return folder_; }
  void check_current() const override {}
  MetricsLog& open_metrics(const Json& unsynced) override {
    return metrics_.emplace(claim_.value(), unsynced);
  }
  void prune() override;
  fs::path set_aside(int64_t step) override;
  void set_best(const std::optional<BestCheckpoint>& best) override;
  bool has_export(int64_t step, const std::string& settings, Export kind) const override;
  std::vector<fs::path> put_export(const HostGroup& writers, int64_t step, const std::string& settings,
                                   Export kind, int64_t size,
                                   const std::function<void(NewFiles&)>& write) override;
  void finish() override;
  void release() override;

 private:
  /// An upload that a later generation has aborted fails as a missing object does.
  void blame_successor(const std::function<void()>& work) const;
  void sweep();

  OutputFolder folder_;
  HostGroup users_;
  int64_t keep_;
  OnProgress on_progress_;
  std::optional<BucketClaim> claim_;  // on rank 0
  int64_t generation_;
  std::map<int64_t, int64_t> listed_;  // as Head::checkpoints
  std::shared_ptr<Pages> shard_;
  std::optional<MetricsSegments> metrics_;
};

/// Whether the holder of that head may remove an object, or abort an upload, whose path within checkpoints/
/// this is. It never is one that a later generation could publish, however old the head.
bool is_left_over(const fs::path& inside, const Head& head);

}  // namespace deepscale
