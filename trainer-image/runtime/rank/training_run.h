#pragma once

#include <functional>
#include <optional>

#include "lib/formats/output/best.h"
#include "trainer-image/runtime/rank/checked_step.h"
#include "trainer-image/runtime/rank/inputs.h"
#include "trainer-image/runtime/rank/resumable_run.h"
#include "trainer-image/runtime/train/batches.h"

namespace deepscale {

/// One rank's part in one attempt at a job, from the latest checkpoint to the exported model.
/// Its methods throw InputError for what a retry cannot mend, PeerLost where another rank is at fault, and
/// Miscomputed.
class TrainingRun {
 public:
  /// Checks the model, the layout and the data. The events must outlive it.
  TrainingRun(TrainSpec spec, const RankEnvironment& place, OutputFolder folder, const Events& events);

  /// Claims the output folder, and loads the newest state or else the initial weights.
  void start(const std::shared_ptr<World>& world);

  /// Returns true after the last step and the export. Returns false, with the step saved, once `should_stop`
  /// is true on any rank: a validation and the export give way to that.
  bool train(std::function<bool()> should_stop);

  /// For when no attempt will follow, so that another job need not wait for one.
  void release_folder();

 private:
  bool train_and_export();
  /// Both return false if the run is to stop.
  bool make_step();
  bool finish_resumed_step();
  StepResult train_next_step();
  int64_t last_step() const { return run_->progress().step; }
  bool is_validated(int64_t step) const;
  /// Nothing if it gave way to a stop.
  std::optional<double> validation_loss();
  void record(const StepMetrics& metrics);
  void recall_best();
  /// Call it before the step's line is recorded, so that an interruption leaves the validation to be made
  /// again.
  void keep_if_best(const StepMetrics& metrics);
  bool export_final_model();
  void say(const std::string& line) const;

  TrainSpec spec_;
  RankEnvironment place_;
  OutputFolder folder_;
  const Events& events_;
  OnProgress on_progress_;
  std::function<bool()> should_stop_;
  TrainingInputs inputs_;
  BatchReader batches_;
  std::optional<BatchReader> validation_batches_;
  std::optional<LLMTrainer> model_;
  std::optional<ResumableRun> run_;
  std::optional<StepChecker> checker_;
  std::optional<BestCheckpoint> best_;  ///< On rank 0.
  std::string validation_fingerprint_;  ///< On rank 0, with keepBest.
};

}  // namespace deepscale
