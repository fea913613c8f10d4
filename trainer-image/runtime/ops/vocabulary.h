#pragma once

#include "lib/model/box.h"
#include "trainer-image/runtime/comm/group.h"
#include "trainer-image/runtime/ops/operations.h"

namespace deepscale {

/// This rank's rows of a matrix with a row for each token.
struct Vocabulary {
  torch::Tensor weight;
  Range tokens;
  Group group;
  Operations operations = fused_operations();

  /// From tokens [batch, length] to vectors at the rank's own positions.
  torch::Tensor embed(const torch::Tensor& input, std::optional<int64_t> padding_token = {}) const;

  /// From vectors at all positions to the logits of the rank's own tokens.
  torch::Tensor logits(const torch::Tensor& hidden) const { return torch::linear(hidden, weight); }

  /// The summed cross-entropy of those logits in fp32, the same on every rank. Targets of -1 are left out.
  torch::Tensor summed_cross_entropy(const torch::Tensor& logits, const torch::Tensor& targets) const;
};

struct TargetRows {
  torch::Tensor hidden;
  torch::Tensor targets;
};

/// Of `hidden` [batch, length, channels], only the positions that have a target, so that the head spends
/// nothing on prompts and padding. Both results are on its device, and may be one sample.
TargetRows rows_with_targets(const torch::Tensor& hidden, const torch::Tensor& targets);

}  // namespace deepscale
