#pragma once

#include "trainer-image/runtime/train/distributed_trainer.h"

namespace deepscale {

/// Trains a module that calls its layers by itself, such as a Python one. What it throws on one rank is
/// thrown on all, as by share_failure, and leaves the trainer as it was before the step. Only under tensor
/// parallelism, whose collectives are inside the module, does the world give up instead.
class ModuleTrainer {
 public:
  struct Module {
    std::vector<Block> blocks;             ///< As in HookedStage.
    std::function<Buffers(bool)> buffers;  ///< Likewise.
    std::vector<std::string> trained;      ///< The names of all stages' trained parameters.
    /// Whether a rank may leave out a parameter that another uses. It then counts with a gradient of zero.
    bool allows_uneven_use = false;
    /// Calls a pass, and turns what that throws into an exception that may be kept.
    std::function<void(const std::function<void()>&)> translating;
  };

  /// Runs a micro-batch through this rank's stage, given what the stage before returned. That is a tensor of
  /// one dimension, and on the last stage the micro-batch's term of the loss. It is undefined for a
  /// micro-batch that this data-parallel rank lacks.
  using Forward = std::function<torch::Tensor(int64_t micro_batch, const torch::Tensor& received)>;

  /// The mesh's world must have an interruption.
  ModuleTrainer(Module module, const TrainingOptions& options, const Mesh& mesh);

  DistributedTrainer& trainer() { return trainer_; }
  LayerHooks& hooks() { return trainer_.pipeline().hooks(); }

  /// A step up to its update. A parameter that no rank has used will stay as it is, as in PyTorch.
  StepRun run(const Forward& forward, const RunOptions& options);
  /// The sum of all terms, without gradients. All ranks give the same count.
  double evaluate(const Forward& forward, int64_t micro_batches);

 private:
  HookedStage as_stage();
  torch::Tensor run_micro_batch(const torch::Tensor& received, const Pass& pass);
  void attempt(const std::function<void()>& pass);
  void run_passes(const Forward& forward, const std::function<void()>& passes);
  void review_use(const std::set<const void*>& used);

  Module module_;
  const Forward* forward_ = nullptr;
  std::exception_ptr failure_;
  DistributedTrainer trainer_;
};

}  // namespace deepscale
