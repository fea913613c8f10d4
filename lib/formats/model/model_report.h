#pragma once

#include "lib/base/json.h"

namespace deepscale {

/// What the operator needs of the volume to plan this `spec.train`, in the few kilobytes that a container can
/// leave as its last words: `{"model": CONFIG, "sequenceLength": N}`, or `{"error": TEXT}` if the trainer
/// would refuse the model. The length is absent where the data cannot be read.
Json report_model(const Json& train);

}  // namespace deepscale
