#pragma once

#include <atomic>
#include <future>

#include "lib/base/json.h"
#include "lib/formats/output/durable_store.h"
#include "trainer-image/runtime/checkpoint/state_io.h"
#include "trainer-image/runtime/train/distributed_trainer.h"

namespace deepscale {

/// Sets this rank's state and step from a checkpoint. Throws as
/// load_state does. The optimizer has yet to `publish`.
void load_checkpoint(DistributedTrainer& trainer, CheckpointReader& checkpoint,
                     const OnProgress& on_progress);

/// Saves and resumes a trainer's state, in any layout, on all ranks together: each rank makes the same calls.
class Checkpointer {
 public:
  struct Run {
    Json identity = Json::object();  ///< See run_identity.
    Json config;                     ///< The model's, for an export.
    std::string source;
    int64_t keep = 3;
    bool force_resume = false;
    ModelUse use;
    OnProgress on_progress = ignore_progress;  ///< A save calls it on a thread of its own.
    std::string dtype = "F32";                 ///< The type that the model came in.
    /// Throws InputError for a checkpoint of another model, where the identity cannot tell.
    std::function<void(const CheckpointReader&)> check;
    std::string run_id;  ///< Where no agent gives one: the same on all ranks, and for no other start.
  };

  /// Claims the output folder. If that holds another run, or another job is training there, it throws
  /// InputError and changes nothing. The trainer must outlive it.
  Checkpointer(const OutputFolder& folder, Run run, DistributedTrainer& trainer);

  DurableStore& store() { return *store_; }

  /// Loads the newest checkpoint that is whole on every rank and returns its step, or 0 if none exists.
  /// Damaged ones are set aside. If all are damaged it throws InputError and leaves them, so the next start
  /// does too. What `memory` holds comes first, unless it is older.
  int64_t resume(CheckpointStore* memory = nullptr);

  struct Resumed {
    bool is_from_memory = false;
    Manifest manifest;  ///< Without its tensors.
    std::string location;
    bool has_tried = false;  ///< If the step is 0 all the same, a damaged copy has spoilt the weights.
  };
  const Resumed& resumed() const { return resumed_; }

  /// Begins a snapshot of the present state, and returns its manifest, which still lacks the tensors.
  Manifest begin_snapshot(Snapshot& snapshot, Json metrics);

  /// Waits for the previous save, copies the state, and returns while another thread writes and publishes it.
  /// The manifest keeps any `metrics`.
  void start_save(Json metrics = nullptr);

  /// Both return the step of the newest checkpoint, and throw what a save has met. The second waits for it.
  int64_t poll();
  int64_t finish_save();

  /// Lets another job take the output folder without waiting, as its destruction does.
  void release() { store_->release(); }

  /// From its start until it was published.
  Seconds longest_save() const { return longest_save_; }

 private:
  std::unique_ptr<DurableStore> claim(const OutputFolder& folder);
  void check_resumable(const CheckpointReader& checkpoint) const;
  /// What is wrong with the checkpoint on any rank; empty if it loaded on all.
  std::string try_to_load(CheckpointStore& store, int64_t step);

  Run run_;
  DistributedTrainer& trainer_;
  HostGroup group_;  // its own, since it is used beside the training
  std::unique_ptr<DurableStore> store_;
  Resumed resumed_;
  int64_t newest_step_ = 0;
  Snapshot snapshot_;
  std::atomic<Seconds> longest_save_{};
  std::future<int64_t> saving_;
};

}  // namespace deepscale
