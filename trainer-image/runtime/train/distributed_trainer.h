#pragma once

#include <variant>

#include "lib/recovery/repeated_step.h"
#include "lib/training/gradient_scaling.h"
#include "trainer-image/runtime/train/pipeline.h"

namespace deepscale {

/// The same on every rank, but for a rank's own times.
struct StepResult {
  int64_t step = 0;
  double loss = 0;           ///< Over the global batch.
  double gradient_norm = 0;  ///< Of the whole model, before clipping.
  double learning_rate = 0;
  std::optional<double> loss_scale;  ///< In fp16, the one that the step used.
  bool skipped = false;              ///< Its gradients overflowed fp16, so the weights are as they were.
  bool stop_requested = false;       ///< On any rank.
  int64_t peak_bytes = 0;            ///< Of the fullest rank.
  double seconds = 0;
  /// Of the step before this one: how long it took on the slowest rank, and how much of it this rank did not
  /// spend waiting for others.
  Seconds previous_duration{};
  Seconds previous_computing{};
};

/// For a caller that looks at a step before its update.
struct RunOptions {
  bool measures_ranks = false;   ///< Fills in all of RankFigures, which takes a pass over the gradients.
  int data_shift = 0;            ///< The rows are those of the data-parallel rank so many places on.
  std::function<double()> note;  ///< Asked at the end, and the lowest is told to all ranks.
  std::function<void(const torch::Tensor&)> alter_gradient;  ///< As ZeroOptimizer::watch_gradients.
};

/// A step whose gradients are with the optimizer, and whose update is yet to come.
struct StepRun {
  StepResult result;  ///< Without what the update settles.
  RankFigures own;
  double lowest_note = 0;
  std::chrono::steady_clock::time_point began;
};

/// Trains a module, or a sequence of blocks, in any layout. Start one process for each rank, as torchrun
/// does; each makes the same calls. Methods throw InputError for wrong arguments and for a loss that is not
/// finite, and PeerLost where another rank is at fault.
class DistributedTrainer {
 public:
  /// The mean loss of a micro-batch.
  using Loss = std::function<torch::Tensor(const torch::Tensor& output, const torch::Tensor& targets)>;

  struct Statistics {
    int64_t steps = 0;
    int64_t skipped_steps = 0;
    int64_t samples = 0;
    ZeroOptimizer::Statistics optimizer;
    MemoryOptimizer::Statistics memory;
  };

  /// All ranks start from the weights of the first that holds them.
  DistributedTrainer(std::vector<Block> blocks, const TrainingOptions& options, const Mesh& mesh);
  DistributedTrainer(std::vector<Block> blocks, const TrainingOptions& options);

  DistributedTrainer(HookedStage stage, const TrainingOptions& options, const Mesh& mesh);

  /// For a module holder, or a shared pointer to a module. Its parameters follow the training, below stage 3.
  template <typename ModulePointer>
    requires requires(ModulePointer module) { module->parameters(); }
  DistributedTrainer(ModulePointer module, const TrainingOptions& options)
      : DistributedTrainer(std::vector{make_block(std::move(module))}, options) {}

  const Mesh& mesh() const { return mesh_; }
  const TrainingOptions& options() const { return options_; }  ///< With the layout complete.
  int64_t effective_batch_size() const { return options_.global_batch_size; }
  int64_t local_batch_size() const { return options_.global_batch_size / options_.layout.data; }
  int64_t accumulation_steps() const { return options_.micro_batches(); }

  /// One update from this data-parallel rank's `local_batch_size` rows of the global batch.
  StepResult train_step(const torch::Tensor& inputs, const torch::Tensor& targets, const Loss& loss);

  /// The same with a `term` whose sum over all micro-batches of all data-parallel ranks is the step's loss.
  StepResult train_step_on_terms(const torch::Tensor& inputs, const torch::Tensor& targets, const Loss& term);

  /// That sum for any number of rows, the same on all ranks, without training.
  double evaluate_terms(const torch::Tensor& inputs, const torch::Tensor& targets, const Loss& term);

  /// The same two for a model whose last block computes the loss (see Pass::targets). A term is that times
  /// `weight`. Any `positions` are for find_records. The first leaves it to the caller to `update`, or else
  /// to have the optimizer discard the gradients.
  StepRun run_on_own_loss(const torch::Tensor& inputs, const torch::Tensor& targets, double weight,
                          const torch::Tensor& positions = {}, const RunOptions& run_options = {});
  double evaluate_own_loss(const torch::Tensor& inputs, const torch::Tensor& targets,
                           const torch::Tensor& positions = {});

  /// A `rate` takes the place of the schedule's.
  StepResult update(StepRun run, std::optional<double> rate = {});

  /// Asked once in each step, for StepResult::stop_requested.
  void stop_when(std::function<bool()> condition) { should_stop_ = std::move(condition); }
  /// Asks that condition between steps, on all ranks together.
  bool is_stop_requested() const;

  Statistics statistics();
  PipelineParallel& pipeline() { return pipeline_; }
  ZeroOptimizer& optimizer() { return pipeline_.optimizer(); }
  std::optional<GradientScaling>& scaling() { return scaling_; }  ///< Present in fp16.
  /// For a resume: the next step is the one after this.
  void set_step(int64_t step) { step_ = step; }

 private:
  struct OwnLoss {
    double weight;
    torch::Tensor positions;
  };
  using Objective = std::variant<Loss, OwnLoss>;

  std::vector<MicroBatch> split(const torch::Tensor& inputs, const torch::Tensor& targets,
                                const Objective& objective, int data_shift = 0) const;
  StepRun run_step(const torch::Tensor& inputs, const torch::Tensor& targets, const Objective& objective,
                   const RunOptions& run_options);
  double evaluate(const torch::Tensor& inputs, const torch::Tensor& targets, const Objective& objective);

  Mesh mesh_;
  TrainingOptions options_;
  PipelineParallel pipeline_;
  std::optional<GradientScaling> scaling_;
  std::function<bool()> should_stop_;
  int64_t step_ = 0;
  Seconds computed_for_{};
  Seconds took_{};
};

}  // namespace deepscale
