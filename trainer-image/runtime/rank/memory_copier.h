#pragma once

#include <future>
#include <mutex>

#include "lib/memory_copy/memory_store.h"
#include "lib/training/memory_copy.h"
#include "trainer-image/runtime/checkpoint/checkpointer.h"

namespace deepscale {

/// Copies each step's state to the agents' memory, behind the next step. All ranks make the same calls.
///
/// The ranks learn of each other's copies with a step's result, so that costs no collective. While any is
/// still busy, all skip the step: training never waits for the network. If a copy fails, they
/// train on without copies, unless the job demands them.
class MemoryCopier {
 public:
  /// The trainer must outlive it. Throws InputError if a copy is demanded and no agent is there.
  MemoryCopier(MemoryCopy wanted, DistributedTrainer& trainer);

  /// Null if the job keeps no copies.
  CheckpointStore* store() { return store_ ? &*store_ : nullptr; }
  /// Frees the copies that the attempt has no use for, now that it has its state.
  void start_from(int64_t step, bool is_from_memory);

  /// What this rank tells the others with a step's result, and what they all told.
  double note() const { return static_cast<double>(state_.load()); }
  void hear(double lowest_note);

  /// Waits at most for the copy from the device to the host.
  void before_update();
  /// Copies the step, unless it is to be skipped. `begin` is as Checkpointer::begin_snapshot. The first call
  /// settles whether the copy fits, since only then is the training's own need known.
  void after_update(int64_t step, const std::function<Manifest(Snapshot&)>& begin);
  /// For the end of an attempt: the same, but it returns only once all ranks' copies of the step are made.
  void finish(int64_t step, const std::function<Manifest(Snapshot&)>& begin);

  MemoryCopyReport progress() const;
  /// Whether that step is known to be with every node's partner.
  bool has_replicated(int64_t step) const { return whole_step_ == step && is_replicated_; }

 private:
  /// From worst to best. The copy of all ranks is in the worst state of any.
  enum class State { kBusy, kFailed, kMissed, kOnlyHere, kReplicated };

  bool is_on() const { return decision_ && decision_->is_on; }
  void decide(int64_t step);
  void turn_off();
  void take_as_whole(int64_t step, bool is_replicated);
  State copy(Manifest manifest, int64_t settled_step);

  MemoryCopy wanted_;
  DistributedTrainer& trainer_;
  std::optional<MemoryStore> store_;
  Snapshot snapshot_;
  bool is_from_memory_ = false;
  std::optional<CopyDecision> decision_;
  int64_t latest_step_ = 0;
  int64_t pending_step_ = 0;
  int64_t whole_step_ = 0;    // or, at first, the one that the attempt started from
  int64_t settled_step_ = 0;  // the agents drop what is older; 0 until this attempt has made one
  bool is_replicated_ = false;
  int patience_ = 0;  // how many more copies without a replica the settled one outlasts
  std::atomic<State> state_ = State::kMissed;
  std::mutex reading_;            // held while the state is being read
  bool has_state_moved_ = false;  // by an update, since the pending copy began
  std::future<void> copying_;
};

}  // namespace deepscale
