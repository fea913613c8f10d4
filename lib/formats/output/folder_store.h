#pragma once

#include "lib/formats/output/durable_store.h"
#include "lib/formats/output/heartbeat.h"

namespace deepscale {

/// An output folder on a file system. Rank 0 keeps the generation's Heartbeat until it is released.
class FolderStore final : public DurableStore {
 public:
  FolderStore(Generation generation, HostGroup users, int64_t keep, OnProgress on_progress = ignore_progress);

  std::vector<int64_t> list() override;
  CheckpointReader open(int64_t step) override;
  std::shared_ptr<Pages> allocate(size_t size) override;
  void commit(Manifest manifest) override;

  const OutputFolder& folder() const override { return generation_.folder(); }
  void check_current() const override { generation_.check_current(); }
  MetricsLog& open_metrics(const Json& unsynced) override { return metrics_.emplace(generation_, unsynced); }
  void prune() override { generation_.prune_checkpoints(keep_); }
  fs::path set_aside(int64_t step) override { return generation_.set_aside(step); }
  void set_best(const std::optional<BestCheckpoint>& best) override {
    set_best_checkpoint(generation_, best);
  }
  bool has_export(int64_t step, const std::string& settings, Export kind) const override;
  std::vector<fs::path> put_export(const HostGroup& writers, int64_t step, const std::string& settings,
                                   Export kind, int64_t size,
                                   const std::function<void(NewFiles&)>& write) override;
  void finish() override {}
  void release() override { heartbeat_.reset(); }

 private:
  void write_shard(const fs::path& path) const;

  Generation generation_;
  HostGroup users_;
  int64_t keep_;
  OnProgress on_progress_;
  std::shared_ptr<Pages> shard_;
  std::optional<Heartbeat> heartbeat_;
  std::optional<MetricsFile> metrics_;
};

}  // namespace deepscale
