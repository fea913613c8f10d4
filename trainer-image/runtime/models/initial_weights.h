#pragma once

#include <torch/types.h>

#include "lib/formats/tensors/safetensors.h"
#include "lib/model/shapes.h"

namespace deepscale {

// Both return one box of a parameter on the host, and touch nothing else of it.

torch::Tensor stored_weights(const TensorView& stored, const Box& box);

/// Each value depends only on the seed, the parameter's name and the position in the whole tensor.
torch::Tensor random_weights(const ParameterShape& parameter, const Box& box, int64_t seed);

}  // namespace deepscale
