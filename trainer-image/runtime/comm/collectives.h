#pragma once

// Collectives inside the autograd graph, each with its partner for the backward pass.
//
// In a tensor group, a value for the whole sequence is on every rank, and each rank has a part of its
// gradient. So the gradients of parameters that are not cut are summed over that group too.

#include "deepscale/distributed/group.h"

namespace deepscale {

/// This rank's positions of [batch, length, ...]. Every rank gets the same number, the last ones padding.
torch::Tensor own_positions(const torch::Tensor& whole, const Group& group);

/// From each rank's positions to all `length`. Backward: sum_and_scatter_positions.
torch::Tensor gather_positions(const torch::Tensor& own, const Group& group, int64_t length);

/// From each rank's term for all positions to the sum at its own. Backward: gather_positions.
torch::Tensor sum_and_scatter_positions(const torch::Tensor& term, const Group& group);

/// The sum of each rank's term, for a result that all ranks then use alike. Backward: nothing.
torch::Tensor sum_terms(const torch::Tensor& term, const Group& group);

/// Group::exchange. Backward: the same way back.
torch::Tensor exchange_rows(const torch::Tensor& rows, const Group& group, const std::vector<int64_t>& sent,
                            const std::vector<int64_t>& received);

}  // namespace deepscale
