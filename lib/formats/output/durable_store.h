#pragma once

#include "lib/formats/output/best.h"
#include "lib/formats/output/checkpoint_store.h"
#include "lib/formats/output/metrics.h"
#include "lib/formats/output/model_folder.h"
#include "lib/storage/new_files.h"

namespace deepscale {

/// A job's output folder, as one attempt writes it. A commit returns once the checkpoint is published, and
/// all but the newest `keep` and the best are removed. The methods that it adds are for rank 0.
class DurableStore : public CheckpointStore {
 public:
  virtual const OutputFolder& folder() const = 0;

  /// Throws as Generation::check_current does, if that takes no request. Any rank may call it.
  virtual void check_current() const = 0;

  /// Call it once. The store owns the log.
  virtual MetricsLog& open_metrics(const Json& unsynced) = 0;

  virtual void prune() = 0;
  /// Keeps a damaged checkpoint from being tried again, and returns where it is now.
  virtual fs::path set_aside(int64_t step) = 0;
  /// The checkpoint must be published.
  virtual void set_best(const std::optional<BestCheckpoint>& best) = 0;

  /// See model_folder.h for both. If `write` throws, nothing half-written stays. It writes about `size`
  /// bytes. All `writers` call the second, whose rank 0 is the store's. Each writes files of its own, and if
  /// one throws, all must.
  virtual bool has_export(int64_t step, const std::string& settings, Export kind) const = 0;
  virtual std::vector<fs::path> put_export(const HostGroup& writers, int64_t step,
                                           const std::string& settings, Export kind, int64_t size,
                                           const std::function<void(NewFiles&)>& write) = 0;

  /// Returns once all that was written will last, and nothing is left over.
  virtual void finish() = 0;
  /// Lets another job take the folder without waiting.
  virtual void release() = 0;
};

/// All ranks call it together, and rank 0 claims the folder. Throws as Generation::claim does.
std::unique_ptr<DurableStore> open_durable_store(const OutputFolder& folder, const Claimant& claimant,
                                                 const HostGroup& users, int64_t keep,
                                                 const OnProgress& on_progress = ignore_progress);

}  // namespace deepscale
