#pragma once

#include "lib/model/config.h"
#include "lib/training/options.h"

namespace deepscale {

/// The bytes of model state that one rank keeps between steps. Activations, and the few blocks that ZeRO
/// gathers or reduces at a time, come on top.
struct Footprint {
  int64_t weights = 0;
  int64_t gradients = 0;
  int64_t optimizer = 0;  ///< The moments, and the fp32 weights where those are a copy.
  int64_t on_host = 0;    ///< The part of all that which is offloaded.

  int64_t total() const { return weights + gradients + optimizer; }
  int64_t on_device() const { return total() - on_host; }
};

/// That of the fullest rank. An absent precision counts as bf16.
Footprint state_footprint(const ModelConfig& model, const TrainingOptions& options);

/// What can be said of a model in a layout without allocating it.
struct SizeInfo {
  int64_t parameters = 0;
  int ranks = 0;
  Footprint per_rank;
  Footprint unsplit;  ///< With plain data parallelism.
  double pipeline_efficiency = 0;

  /// The share of a device's model state that the layout, ZeRO and offload save.
  double memory_savings() const {
    return 1 - static_cast<double>(per_rank.on_device()) / unsplit.on_device();
  }
};

SizeInfo size_info(const ModelConfig& model, const TrainingOptions& options);

}  // namespace deepscale
