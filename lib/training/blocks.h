#pragma once

// The decoder as a sequence of blocks of four kinds, and what a rank holds of each. With it the arithmetic
// of a layout takes time by its stages, not by the model's tensors.

#include <vector>

#include "lib/model/shapes.h"
#include "lib/training/footprint.h"

namespace deepscale {

template <typename T>
struct PerBlock {
  T embedding{};
  T dense{};    ///< A layer without experts.
  T mixture{};  ///< A layer with them.
  T head{};
};

/// The blocks of one pipeline stage.
struct StageBlocks {
  int64_t dense = 0;
  int64_t mixture = 0;
  bool has_embedding = false;
  bool has_head = false;

  int64_t layers() const { return dense + mixture; }

  /// The total of `value` over these blocks.
  template <typename T, typename Value>
  double sum(const PerBlock<T>& blocks, Value value) const {
    const auto of = [&](const T& block) { return static_cast<double>(std::invoke(value, block)); };
    return dense * of(blocks.dense) + mixture * of(blocks.mixture) +
           (has_embedding ? of(blocks.embedding) : 0) + (has_head ? of(blocks.head) : 0);
  }
};

/// Elements of parameters on the first rank of a tensor and expert group, which holds as many as any.
struct Holding {
  int64_t cut = 0;            ///< Of those that the tensor group splits.
  int64_t whole = 0;          ///< Of those that each of its ranks has whole.
  int64_t experts = 0;        ///< Of routed experts.
  int64_t largest = 0;        ///< Of the largest single tensor.
  int64_t largest_stack = 0;  ///< The same where gate and up are one tensor, as are all experts' matrices.

  int64_t total() const { return cut + whole + experts; }
};

struct Holdings : PerBlock<Holding> {
  int64_t tied = 0;           ///< Of the matrix that is counted in both the embedding and the head.
  int64_t expert_copies = 1;  ///< The ranks that hold the same part of an expert.

  Holding on(const StageBlocks& stage) const;
};

class ModelBlocks {
 public:
  explicit ModelBlocks(ModelConfig config);

  const ModelConfig& config() const { return config_; }
  int64_t parameters() const { return parameters_; }
  /// Without the experts that a token does not visit.
  int64_t active_parameters() const;
  int64_t expert_parameters() const;  ///< Of one routed expert.

  /// An expert's matrices are cut over `expert_tensor` ranks; 0 means the tensor group.
  Holdings holdings(const Layout& layout, int expert_tensor = 0) const;
  /// The same of only what is trained, and of only what is frozen.
  Holdings trained(const TrainingOptions& options, int expert_tensor = 0) const;
  Holdings frozen(const TrainingOptions& options, int expert_tensor = 0) const;
  int64_t trained_parameters(const std::optional<LoraSpec>& lora) const;

  /// Stage number `index` of `stages`, if it has these layers.
  StageBlocks stage(int index, int stages, Range layers) const;
  /// The stages as the trainer deals the layers to them, each with all its virtual stages.
  std::vector<StageBlocks> stages(int count, int virtual_stages = 1) const;

 private:
  using Shapes = PerBlock<std::vector<ParameterShape>>;

  Holdings holdings_of(const Shapes& shapes, const Layout& layout, int expert_tensor) const;
  Shapes adapted(const LoraSpec& lora, bool are_frozen) const;

  ModelConfig config_;
  int64_t parameters_ = 0;
  Shapes shapes_;  // with one expert standing for all
};

/// The state that goes with those, where a gradient's element takes `gradient_bytes` on the device.
Footprint footprint_of(const Holding& trained, const Holding& frozen, int64_t expert_copies,
                       const TrainingOptions& options, int gradient_bytes = 4);

}  // namespace deepscale
