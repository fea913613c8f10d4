#pragma once

#include <functional>

#include "lib/model/config.h"

namespace deepscale {

/// What the operator needs of the volume to plan this `spec.train`, in the few kilobytes that a container can
/// leave as its last words: `{"model": CONFIG, "sequenceLength": N}`, or `{"error": TEXT}` if the model
/// cannot be read, with `"isRefused": true` if the trainer would refuse it too. The length is absent where
/// the data cannot be read.
Json report_model(const Json& train, const std::function<ModelConfig(const Json& model)>& config_of);

}  // namespace deepscale
