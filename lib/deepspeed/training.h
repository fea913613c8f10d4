#pragma once

// The built-in trainer's settings from `spec.train` and a DeepSpeed config together.

#include <string>
#include <vector>

#include "lib/training/train_spec.h"

namespace deepscale::deepspeed {

struct Training {
  TrainSpec spec;
  std::vector<std::string> warnings;  ///< They name every key that has no effect.
};

/// A value in the config has DeepSpeed's meaning, and `train` may only repeat it. "auto" takes `train`'s
/// value or default. What neither gives has DeepSpeed's default.
///
/// `full_ranks` is the size of a job that has shrunk to `layout`, or 0. The config's batch sizes are read at
/// that size, and the global batch is kept.
///
/// Throws an InputError that names the key that is wrong, cannot be honoured, or conflicts with `train`.
Training training_from(const Json& train, const Json& config, const Layout& layout, int64_t full_ranks = 0);

/// Checks what can be checked of `train` while the config cannot be read, and sets `awaits_deepspeed_config`.
/// If `train` has no batch size, the result has the least that a config could give, so a smaller layout that
/// divides it divides the real one too.
TrainSpec training_before_config(const Json& train, const Layout& layout);

}  // namespace deepscale::deepspeed
