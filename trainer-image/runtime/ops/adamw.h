#pragma once

#include <torch/types.h>

#include "lib/training/options.h"

namespace deepscale {

struct Update {
  int64_t number;  ///< Counts from 1.
  double learning_rate;
  double gradient_divisor;  ///< Undoes the loss scale, and clips.
};

/// What to divide gradients by that carry `loss_scale` and, without it, have this norm over the whole model.
double gradient_divisor(const OptimizerSpec& spec, double norm, double loss_scale);

/// Flat fp32 tensors of one length.
struct AdamState {
  torch::Tensor weights;
  torch::Tensor first_moments;
  torch::Tensor second_moments;
};

/// Makes one update as torch.optim.AdamW would. Only the first `decayed` elements take weight decay,
/// unless `spec` says otherwise. If `rounded` is defined, it gets the new weights in its own type.
void apply_adamw(const AdamState& state, const torch::Tensor& gradients, const torch::Tensor& rounded,
                 int64_t decayed, const OptimizerSpec& spec, const Update& update);

}  // namespace deepscale
