#pragma once

#include <functional>
#include <optional>

#include "lib/formats/output/best.h"
#include "lib/formats/output/metrics.h"
#include "lib/recovery/straggler.h"
#include "trainer-image/runtime/checkpoint/checkpointer.h"
#include "trainer-image/runtime/rank/events.h"
#include "trainer-image/runtime/rank/inputs.h"
#include "trainer-image/runtime/train/llm_trainer.h"

namespace deepscale {

/// One rank's part in one attempt at a job, from the latest checkpoint to the exported model.
/// Its methods throw InputError for what a retry cannot mend, and PeerLost where another rank is at fault.
class TrainingRun {
 public:
  /// Checks the model, the layout and the data. The events must outlive it.
  TrainingRun(TrainSpec spec, const RankEnvironment& place, OutputFolder folder, const Events& events);

  /// Claims the output folder, and loads its checkpoint or else the initial weights.
  void start(const std::shared_ptr<World>& world);

  /// Returns true after the last step and the export. Returns false, with the step saved, once `should_stop`
  /// is true on any rank: a validation and the export give way to that.
  bool train(std::function<bool()> should_stop);

  /// For when no attempt will follow, so that another job need not wait for one.
  void release_folder();

 private:
  bool train_and_export();
  /// Both return false if the run is to stop.
  bool make_step(StragglerWatch& stragglers);
  bool finish_resumed_step();
  StepMetrics measure(const StepResult& result) const;
  bool is_validated(int64_t step) const;
  /// Nothing if it gave way to a stop.
  std::optional<double> validation_loss();
  void record(StepMetrics metrics);
  void recall_best();
  /// Call it before the step's line is recorded, so that an interruption leaves the validation to be made
  /// again.
  void keep_if_best(const StepMetrics& metrics, const std::function<void()>& ensure_saved);
  bool export_final_model();
  void say(const std::string& line) const;

  TrainSpec spec_;
  RankEnvironment place_;
  OutputFolder folder_;
  const Events& events_;
  OnProgress on_progress_;
  std::function<bool()> should_stop_;
  TrainingInputs inputs_;
  std::optional<LLMTrainer> model_;
  std::optional<Checkpointer> checkpointer_;
  std::optional<MetricsLog> metrics_;   ///< On rank 0.
  std::optional<BestCheckpoint> best_;  ///< On rank 0.
  Progress progress_;
  double logged_at_ = 0;
};

}  // namespace deepscale
