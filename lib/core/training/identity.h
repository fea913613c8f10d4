#pragma once

#include <string>

#include "core/job/train_spec.h"
#include "core/model/config.h"

namespace deepscale {

/// What makes two jobs the same training, as a checkpoint's manifest stores it. The layout, micro-batch,
/// precision, number of steps and the files' paths are no part of it. A fingerprint tells contents
/// apart; that of the starting weights is empty if they are random. The sequence length must be set.
Json run_identity(const TrainSpec& spec, const ModelConfig& model, const std::string& weights_fingerprint,
                  const std::string& data_fingerprint);

/// Throws an InputError that names each difference, unless a job with identity `wanted` may resume the
/// checkpoint in `folder`, which has `stored`. `force` excuses all but another model.
void check_resumable(const Json& stored, const Json& wanted, bool force, const std::string& folder);

}  // namespace deepscale
