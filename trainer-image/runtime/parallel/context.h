#pragma once

// Context parallelism. Each rank of a group has some positions of every sequence, and only attention needs
// the others'.

#include "trainer-image/runtime/comm/group.h"
#include "trainer-image/runtime/ops/operations.h"

namespace deepscale {

/// `positions` are as find_records takes them, for the whole sequences. Throws InputError if those are too
/// short for the group.
SequenceShare share_sequence(int64_t length, const torch::Tensor& positions, const Group& group,
                             torch::Device device);

/// `attend` for the heads of this rank's positions. It gathers the keys and values of all, and again for the
/// backward pass, so that no layer keeps them.
torch::Tensor attend_across(const Group& group, const SequenceShare& share,
                            decltype(Operations::attention) attend, const Heads& own, AttentionSpec spec);

}  // namespace deepscale
