#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "lib/training/blocks.h"

namespace deepscale::planner {

/// Fitted to runs of nanotron, and taken to hold for every engine. tools/planner_fit repeats the fit.
struct Calibration {
  /// How often a saved activation's bytes cross the memory bus outside products and attention, forward and
  /// backward.
  double activation_passes = 10;
  double launch_seconds = 3.8e-3;   ///< For the host to issue a layer's kernels, forward and backward.
  double overlap = 0.71;            ///< The share of the compute beside it behind which traffic can hide.
  double network_efficiency = 0.5;  ///< The share of the nominal bandwidth that collectives reach.
  double congestion =
      0.2;  ///< What each doubling of the nodes in a group adds to the time that its bytes take.
};

/// A wait that only large jobs have, and that grows with a power of their nodes up to the most that were
/// measured.
struct LargeJobStall {
  static constexpr double kNodes = 64;

  double seconds = 0;  ///< On so many.
  double power = 1;

  double on(double nodes) const { return seconds * std::pow(std::min(nodes / kNodes, 1.0), power); }
};

/// The habits of a training framework that change its memory or its speed. docs/planner.md gives the source
/// of each value.
struct Engine {
  std::string_view name;

  bool has_half_gradients = false;    ///< It accumulates them in the weights' type, not in fp32.
  bool copies_fp32_weights = false;   ///< From ZeRO 1 it updates a copy of its shard, even in fp32.
  double extra_gradient_bytes = 0;    ///< For each parameter: a 16-bit gradient beside the fp32 one.
  double bucket_elements = 0;         ///< It reduces so many gradients at a time.
  bool has_standing_bucket = false;   ///< From ZeRO 1 it copies them to one buffer, which stays.
  bool splits_sequence = true;        ///< A tensor group also shares out the positions between layers.
  bool gathers_inputs_again = false;  ///< In the backward pass, and so keeps only its own positions.
  double gated_mlp_tensors = 4;       ///< Of the MLP's width that it keeps; fusing the gate saves one.
  bool fuses_norm = true;             ///< On a GPU.
  /// On CPUs too: a norm and an MLP that keep only their inputs, dropout that keeps no mask, a loss in
  /// chunks, stacked matrices, and gradients added in place.
  bool has_fused_operations = false;
  double loss_bytes = 12;         ///< At the peak of the loss, for each logit and beside it.
  double allocator_overhead = 0;  ///< Over activations, where it reports reserved memory.
  bool saves_behind = false;      ///< It copies the state to the host, and writes while it trains.

  bool balances_head = false;              ///< It gives the last stage fewer layers, for the head's sake.
  bool overlaps_sharded_reduction = true;  ///< At ZeRO 1, with the backward pass.
  double pipeline_stall = 0;        ///< Seconds for each layer, micro-batch and tensor rank in a pipeline.
  LargeJobStall micro_batch_stall;  ///< For each micro-batch in a deep pipeline.
  LargeJobStall replica_stall;      ///< In a step without a pipeline, for each data-parallel rank.

  bool hides_context_traffic = true;        ///< Behind the attention.
  bool is_searched_in_all_degrees = false;  ///< Otherwise context and virtual stages stay as they are given.

  int highest_zero_stage = 3;
  int highest_zero_stage_in_pipeline = 3;

  Calibration calibration;

  /// The elements of the block's largest tensor, which no bucket cuts.
  double largest_tensor(const Holding& block) const {
    return has_fused_operations ? block.largest_stack : block.largest;
  }
};

/// Throws InputError for a name that is not among `engine_names`.
Engine engine_named(std::string_view name);

std::vector<std::string_view> engine_names();

}  // namespace deepscale::planner
