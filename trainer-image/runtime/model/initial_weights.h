#pragma once

#include "deepscale/model/block.h"
#include "formats/model/model_source.h"

namespace deepscale {

/// Sets a parameter to the source's weights if it has any. Otherwise norms start at one, biases at zero,
/// and the rest at normal noise that depends only on the seed, the name and the position in the tensor.
void initialize(const Parameter& parameter, const ModelSource& source, int64_t seed);

}  // namespace deepscale
