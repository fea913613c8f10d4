#pragma once

#include <torch/types.h>

#include "lib/formats/tensors/safetensors.h"
#include "lib/model/shapes.h"

namespace deepscale {

// Both return one box of a parameter on the host, and touch nothing else of it.

/// Rows beyond the last, which an embedding has gained, are its mean_row.
torch::Tensor stored_weights(const TensorView& stored, const Box& box);

torch::Tensor random_weights(const ParameterShape& parameter, const Box& box, int64_t seed);

}  // namespace deepscale
