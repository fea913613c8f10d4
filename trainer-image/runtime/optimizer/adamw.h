#pragma once

#include "core/job/train_spec.h"
#include "deepscale/parallel/block_state.h"

namespace deepscale {

struct Update {
  int64_t number;  ///< Counts from 1.
  double learning_rate;
  double gradient_norm;  ///< Of the whole model, before clipping.
};

/// Clips the block's gradients and makes one AdamW update, as torch.optim.AdamW would.
void apply_adamw(const BlockState& state, const OptimizerSpec& spec, const Update& update);

}  // namespace deepscale
