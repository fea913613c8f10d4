#pragma once

#include <functional>

#include "deepscale/distributed/group.h"

namespace deepscale {

using Expert = std::function<torch::Tensor(const torch::Tensor& tokens)>;

/// Takes each of `tokens` [count, channels] to its `choices` [count, k] among all experts, and returns the
/// results as [count, k, channels]. Each rank of the group holds as many consecutive experts. No token is
/// dropped, and an expert that gets none still takes part, with a gradient of zero.
torch::Tensor apply_experts(const torch::Tensor& tokens, const torch::Tensor& choices,
                            const std::vector<Expert>& own_experts, const Group& group);

}  // namespace deepscale
