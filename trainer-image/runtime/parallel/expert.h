#pragma once

#include <functional>

#include "trainer-image/runtime/comm/group.h"

namespace deepscale {

/// Computes this rank's experts, on rows and their `ends` as Operations::experts takes them.
using OwnExperts = std::function<torch::Tensor(const torch::Tensor& rows, const torch::Tensor& ends)>;

/// Takes each of `tokens` [count, channels] to its `choices` [count, k] among all `experts`, and returns the
/// results as [count, k, channels]. Each rank of the group holds as many consecutive experts. No token is
/// dropped. In a group of several ranks the host waits for the device once, for the sizes of the all-to-all.
torch::Tensor apply_experts(const torch::Tensor& tokens, const torch::Tensor& choices, int64_t experts,
                            const OwnExperts& compute, const Group& group);

}  // namespace deepscale
