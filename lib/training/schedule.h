#pragma once

// What each step does, as a function of the job alone: neither the number of ranks nor a restart enters.

#include <cstdint>

#include "lib/training/train_spec.h"

namespace deepscale {

/// The learning rate of `step`, counted from 1. It rises linearly to `lr` at the last warm-up step, and a
/// decaying schedule would reach `min_lr` one step after the last. It is never below that. With 0 `steps` it
/// never decays. A DeepSpeed curve has a shape of its own, and does not count the `skipped` steps before this
/// one.
double learning_rate(const OptimizerSpec& optimizer, int64_t step, int64_t steps, int64_t skipped = 0);

/// Which of the data's `samples` is number `slot` (from 0) in the global batch of `step` (from 1).
int64_t sample_index(const TrainSpec& spec, int64_t samples, int64_t step, int64_t slot);

/// `steps`, or as many as it takes to see each of the data's `samples` in each of `epochs`.
int64_t step_count(const TrainSpec& spec, int64_t samples);

}  // namespace deepscale
