#pragma once

#include "deepscale/distributed/group.h"
#include "deepscale/parallel/block_state.h"

namespace deepscale {

/// A model of which every rank holds a whole copy, and feeds its own share of each step's samples.
class DataParallel {
 public:
  using Loss = std::function<torch::Tensor(const torch::Tensor& output)>;

  DataParallel(std::vector<Block> blocks, Group& group);

  const std::vector<Block>& blocks() const { return blocks_; }
  const std::vector<BlockState>& states() const { return states_; }

  /// Runs one micro-batch forward and backward, adds to the gradients, and returns the loss. With the step's
  /// last one the gradients are summed over the ranks, each block's while those before it still compute.
  torch::Tensor accumulate(const torch::Tensor& input, const Loss& loss_of, bool is_last);

  /// The norm of the whole model's gradient.
  double gradient_norm() const;

  void zero_gradients();

 private:
  std::vector<Block> blocks_;
  std::vector<BlockState> states_;
  Group& group_;
};

}  // namespace deepscale
