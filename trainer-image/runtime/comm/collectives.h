#pragma once

// Collectives inside the autograd graph, each with its partner for the backward pass.
//
// In a tensor group, a value for the whole sequence is on every rank, and each rank has a part of its
// gradient. So the gradients of parameters that are not cut are summed over that group too.

#include "trainer-image/runtime/comm/group.h"

namespace deepscale {

/// This rank's positions of [batch, length, ...]. Every rank gets the same number, the last ones padding.
torch::Tensor own_sequence_shard(const torch::Tensor& whole, const Group& group);

/// From each rank's positions to all `length`. Backward: reduce_scatter_sequence.
torch::Tensor all_gather_sequence(const torch::Tensor& own, const Group& group, int64_t length);

/// From each rank's term for all positions to the sum at its own. Backward: all_gather_sequence.
torch::Tensor reduce_scatter_sequence(const torch::Tensor& term, const Group& group);

/// The sum of each rank's term, for a result that all ranks then use alike. Backward: nothing.
torch::Tensor all_reduce_terms(const torch::Tensor& term, const Group& group);

/// The same for a result of whose gradient each rank will have a part. Backward: the same sum.
torch::Tensor all_reduce_parts(const torch::Tensor& term, const Group& group);

/// Group::all_to_all. Backward: the same way back.
torch::Tensor all_to_all_rows(const torch::Tensor& rows, const Group& group, const std::vector<int64_t>& sent,
                              const std::vector<int64_t>& received);

}  // namespace deepscale
