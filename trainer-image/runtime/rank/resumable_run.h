#pragma once

#include "lib/recovery/straggler.h"
#include "trainer-image/runtime/rank/events.h"
#include "trainer-image/runtime/rank/memory_copier.h"
#include "trainer-image/runtime/rank/step_log.h"

namespace deepscale {

/// What lets a trainer's steps outlast their attempt: checkpoints, the copy in the agents' memory, the
/// metrics and the reports to the agent. All ranks make the same calls.
class ResumableRun {
 public:
  /// Claims the folder and loads the newest state, if there is one. The trainer and the events must outlive
  /// it.
  ResumableRun(const OutputFolder& folder, Checkpointer::Run run, MemoryCopy memory_copy,
               DistributedTrainer& trainer, const Events& events);

  Checkpointer& checkpointer() { return checkpointer_; }
  std::optional<StepLog>& log() { return log_; }  ///< On rank 0.
  const Progress& progress() const { return progress_; }
  /// For a person. Empty if it has not resumed.
  std::string origin() const;

  /// After the trainer has loaded a later step from elsewhere.
  void go_on_from(int64_t step) { progress_.step = progress_.resumed_step = step; }

  /// For RunOptions::note.
  double note() const { return copier_.note(); }
  /// In place of the trainer's own.
  StepResult update(StepRun run, std::optional<double> rate = {});
  /// The step's line, for a batch of so many tokens.
  static StepMetrics measure(const StepResult& result, double tokens);
  /// Begins the step's copy, and reports it. Its line must have been recorded, or be owed.
  void conclude(const StepResult& result, const StepMetrics& metrics, const WrongResult& wrong = {});

  /// Has checkpoints and copies keep the present step's line: see Manifest::metrics.
  void owe(Json line) { owed_line_ = std::move(line); }

  /// Begins the present step's checkpoint, unless it has one.
  void save();
  /// The same if an earlier attempt ended before it had published one that was due.
  void save_if_overdue(int64_t every_steps);
  /// Waits for that checkpoint.
  void await_save() { progress_.checkpoint_step = checkpointer_.finish_save(); }
  /// For long work between steps: reports a checkpoint that has been published meanwhile.
  void report_saves();
  /// Waits for the last copy and the last save, and reports. A stop needs only one of the two.
  void finish_saving();
  bool is_saved() const { return progress_.checkpoint_step == progress_.step; }

  /// Prints on rank 0.
  void say(const std::string& line) const;

 private:
  void watch_stragglers(const StepResult& result);
  Manifest begin_copy(Snapshot& snapshot);
  void report();

  DistributedTrainer& trainer_;
  const Events& events_;
  MemoryCopy memory_copy_;
  Checkpointer checkpointer_;
  MemoryCopier copier_;
  std::optional<StepLog> log_;
  StragglerWatch stragglers_;
  Seconds computing_{};  // in its current stretch
  Progress progress_;
  int64_t saved_step_ = 0;  // of the latest checkpoint that was begun
  Json owed_line_;
};

/// Rank 0's value, on all ranks.
Json from_rank_0(const Json& value, const DistributedTrainer& trainer);

}  // namespace deepscale
