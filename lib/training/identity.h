#pragma once

#include <string>

#include "lib/model/config.h"
#include "lib/training/train_spec.h"

namespace deepscale {

/// Tells contents apart: the first from samples of them, the second from every byte.
struct Digest {
  std::string fingerprint;
  std::string checksum;
};

/// What makes two jobs the same training, as a checkpoint's manifest stores it. The layout, micro-batch,
/// precision, number of steps and the files' paths are no part of it. The sequence length must be set.
Json run_identity(const TrainSpec& spec, const ModelConfig& model, const Digest& weights, const Digest& data);

/// Throws an InputError that names each difference, unless a job with identity `wanted` may resume the
/// checkpoint in `folder`, which has `stored`. `force` excuses all but another model or other adapters.
void check_resumable(const Json& stored, const Json& wanted, bool force, const std::string& folder);

}  // namespace deepscale
