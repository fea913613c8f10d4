#pragma once

#include "lib/model/config.h"
#include "lib/training/train_spec.h"
#include "trainer-image/runtime/parallel/world.h"

namespace deepscale {

/// The job's micro-batch, or on GPUs the planner's choice if it names none. All ranks call it together, and
/// get the same. The sequence length must be set.
int64_t settle_micro_batch(const TrainSpec& spec, const ModelConfig& model, World& world);

}  // namespace deepscale
