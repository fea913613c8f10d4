#pragma once

#include <optional>

#include "lib/planner/engine.h"
#include "lib/training/blocks.h"
#include "lib/training/memory_copy.h"

namespace deepscale::planner {

/// Data centres that a job's data-parallel rings run through.
struct Sites {
  int count = 1;
  double bandwidth = 0;  ///< Between two of them, for all rings together.
  double latency = 0;
};

/// How a model is trained, as far as it bears on memory and time. An absent precision counts as bf16.
struct Workload : TrainingOptions {
  Engine engine = engine_named("deepscale");
  int64_t sequence_length = 1;
  int slots_per_node = 1;
  bool on_cpu = false;
  MemoryCopy memory_copy = MemoryCopy::kNever;

  // What Megatron can do and a job cannot say.
  int expert_tensor = 0;       ///< The ranks that an expert's matrices are cut over; 0 for the tensor group.
  double expert_capacity = 1;  ///< The tokens that an expert makes room for, over its even share.
  bool recomputes_elementwise = false;  ///< Norms and activation functions run again in the backward pass.
  Sites sites;

  int nodes() const { return (layout.ranks() + slots_per_node - 1) / slots_per_node; }
  double element_bytes() const { return precision == Precision::kFp32 ? 4 : 2; }
  /// Of a gradient as it is kept and reduced.
  double gradient_bytes() const { return engine.has_half_gradients ? element_bytes() : 4; }
  /// Those that pass through each pipeline in a step.
  double accumulation() const;
  /// Of a micro-batch on one tensor group.
  double tokens() const { return static_cast<double>(micro_batch_size) * sequence_length / layout.context; }
  double tokens_per_step() const { return static_cast<double>(global_batch_size) * sequence_length; }
  /// The ranks that share the positions between layers.
  double sequence_split() const { return engine.splits_sequence ? layout.tensor : 1; }
};

/// The pipeline's stages as the workload's engine fills them.
std::vector<StageBlocks> stages_of(const ModelBlocks& model, const Workload& work);

/// The bytes that a rank hands to the next stage for one micro-batch.
double boundary_bytes(const ModelConfig& model, const Workload& work);

/// The FLOPs of a layer's attention scores and their use, for a token's forward pass, without a causal mask.
double attention_flops(const ModelConfig& model, int64_t sequence_length);

/// For a token, in the forward pass and for the gradients of the input and, unless it is frozen, of the
/// weight.
constexpr double flops_per_parameter(bool is_frozen) { return is_frozen ? 4 : 6; }

/// What MFU counts for one token: the active parameters and attention, but nothing that is recomputed.
double flops_per_token(const ModelBlocks& model, int64_t sequence_length, bool is_frozen = false);

}  // namespace deepscale::planner
