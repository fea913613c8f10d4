#pragma once

#include "lib/training/pipeline.h"
#include "trainer-image/runtime/optim/layer_hooks.h"
#include "trainer-image/runtime/parallel/model_parallel.h"
#include "trainer-image/runtime/parallel/stage_link.h"

namespace deepscale {

struct MicroBatch {
  torch::Tensor input;
  /// From the model's output to this micro-batch's term of the step's loss.
  std::function<torch::Tensor(const torch::Tensor& output)> loss;
  Pass pass;
};

using Buffers = std::map<std::string, torch::Tensor>;

/// A rank's stage of a module that calls its layers by itself: see LayerHooks.
struct HookedStage {
  Block::Forward forward;  ///< Through the whole stage. It must not throw.
  /// Only their parameters and buffers count. Every stage has the same first one.
  std::vector<Block> blocks;
  /// Calls a backward pass, and must not throw either.
  std::function<void(const std::function<void()>&)> attempt;
  /// Those that the stage has now, or only those that no other stage stores.
  std::function<Buffers(bool only_own)> buffers;
};

/// This rank's stage of a sequence of blocks, with its state, and the schedule that runs it. A pipeline of
/// one stage is plain gradient accumulation. Every rank makes the same calls, with its data-parallel rank's
/// inputs.
class PipelineParallel {
 public:
  /// Keeps only the blocks of its own stage.
  PipelineParallel(std::vector<Block> blocks, const Mesh& mesh, const TrainingOptions& options);
  PipelineParallel(HookedStage stage, const Mesh& mesh, const TrainingOptions& options);

  /// With virtual stages, one for each of those.
  const std::vector<ModelParallel::Shard>& stages() const { return stages_; }
  double efficiency(int64_t micro_batches) const { return pipeline_efficiency(mesh_.layout, micro_batches); }
  ZeroOptimizer& optimizer() { return *optimizer_; }
  const MemoryOptimizer& memory() const { return memory_; }
  LayerHooks& hooks() { return hooks_.value(); }  ///< Of a HookedStage.
  /// Those of this stage's blocks, by names that do not depend on the layout.
  Buffers buffers() const;
  /// Those that this rank must store so that each is stored once.
  Buffers buffers_to_store() const;

  /// Runs the input through all stages, without gradients. The last stage gets the output; the others an
  /// undefined tensor.
  torch::Tensor forward(const torch::Tensor& input);

  /// Both return this rank's term of the loss: summed over all ranks, that is the sum over all micro-batches.
  double evaluate(const std::vector<MicroBatch>& micro_batches);
  /// Runs the schedule, and leaves the gradients of `loss_scale` times the loss with the optimizer.
  double accumulate(std::vector<MicroBatch> micro_batches, double loss_scale);
  /// `watch` is called with each output that goes to the next stage.
  void watch_outputs(std::function<void(const torch::Tensor&)> watch) { watch_ = std::move(watch); }

 private:
  using Traces = std::vector<MemoryOptimizer::Trace>;

  PipelineParallel(const Mesh& mesh, const TrainingOptions& options);

  /// The blocks that a rank runs in one go.
  struct Chunk {
    Range blocks;          // in blocks_
    int64_t first_number;  // in the model
    bool is_first;
    bool is_last;
  };

  /// What the task works on, unless that is the gradient of the loss.
  torch::Tensor take_input(const PipelineTask& task, const torch::Tensor& input);
  StageLink::Key key_of(const torch::Tensor& input) const;
  /// Returns the output of the model's last chunk.
  torch::Tensor run_forward(const Chunk& chunk, const MicroBatch& micro_batch, torch::Tensor value,
                            Traces& traces);
  /// Returns the gradient of the chunk's input, if that wants one.
  torch::Tensor run_backward(const Chunk& chunk, Traces traces, torch::Tensor gradient, bool is_last,
                             double extra_weight);
  /// Only the forward passes. `use` gets each output of the model.
  void infer(std::vector<MicroBatch> micro_batches,
             const std::function<void(const MicroBatch&, const torch::Tensor&)>& use);
  torch::Tensor own_share(const torch::Tensor& loss) const;

  Mesh mesh_;
  int64_t global_batch_size_;
  std::vector<ModelParallel::Shard> stages_;
  std::vector<Block> blocks_;
  std::vector<Chunk> chunks_;
  bool has_fixed_shapes_ = false;
  MemoryOptimizer memory_;
  std::optional<ZeroOptimizer> optimizer_;
  HookedStage hooked_;
  std::optional<LayerHooks> hooks_;
  StageLink activations_;
  StageLink gradients_;
  std::function<void(const torch::Tensor&)> watch_;
};

}  // namespace deepscale
