#pragma once

#include <functional>
#include <optional>

#include "deepscale/checkpoint/checkpointer.h"
#include "deepscale/parallel/data_parallel.h"
#include "deepscale/training/batches.h"
#include "deepscale/training/events.h"
#include "formats/model/model_source.h"
#include "formats/output/metrics.h"

namespace deepscale {

/// One rank's part in one attempt at a job, from the latest checkpoint to the exported model.
/// Its methods throw InputError for what a retry cannot mend, and PeerLost where another rank is at fault.
class TrainingRun {
 public:
  /// Checks the model and the data, and then meets the other ranks.
  TrainingRun(const TrainSpec& spec, const RankEnvironment& place);

  /// Claims the output folder, and loads its checkpoint or else the initial weights.
  void start(const OutputFolder& folder);

  /// Returns true after the last step and the export. Returns false, on all ranks and with that step
  /// saved, once `should_stop` is true on any.
  bool train(const std::function<bool()>& should_stop, const Events& events);

 private:
  struct StepResult {
    StepMetrics metrics;
    bool stop = false;
  };

  StepResult make_step(int64_t step, const std::function<bool()>& should_stop);
  bool train_and_export(const std::function<bool()>& should_stop, const Events& events);
  void export_final_model() const;
  void say(const std::string& line) const;

  TrainSpec spec_;
  RankEnvironment place_;
  ModelSource source_;
  Batches batches_;
  torch::Device device_;
  torch::ScalarType compute_type_;
  Group group_;
  DataParallel model_;
  std::optional<Checkpointer> checkpointer_;
  std::optional<MetricsLog> metrics_;  ///< On rank 0.
  int64_t resumed_step_ = 0;
};

}  // namespace deepscale
