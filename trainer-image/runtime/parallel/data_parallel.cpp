#include "deepscale/parallel/data_parallel.h"

#include <cmath>

namespace deepscale {

DataParallel::DataParallel(std::vector<Block> blocks, Group& group)
    : blocks_(std::move(blocks)), group_(group) {
  states_.reserve(blocks_.size());
  for (const Block& block : blocks_) states_.emplace_back(block.parameters);
}

torch::Tensor DataParallel::accumulate(const torch::Tensor& input, const Loss& loss_of, bool is_last) {
  // Each block gets a graph of its own, so that the backward pass returns here between blocks.
  std::vector<torch::Tensor> inputs;
  std::vector<torch::Tensor> outputs;
  for (const Block& block : blocks_) {
    inputs.push_back(outputs.empty() ? input : outputs.back().detach().requires_grad_());
    outputs.push_back(block.forward(inputs.back()));
  }
  outputs.back() = loss_of(outputs.back());
  torch::Tensor loss = outputs.back().detach();

  torch::Tensor gradient;
  while (!outputs.empty()) {
    outputs.back().backward(gradient);
    gradient = inputs.back().grad();
    inputs.pop_back();
    outputs.pop_back();
    if (is_last) group_.start_sum(states_[outputs.size()].gradients);
  }
  group_.finish_sums();
  return loss;
}

double DataParallel::gradient_norm() const {
  // Short rows in fp32 and their total in fp64: one long fp32 sum would lose the small terms.
  std::vector<torch::Tensor> squares;
  squares.reserve(states_.size());
  for (const BlockState& state : states_) {
    const torch::Tensor rows = state.gradients.view({-1, BlockState::kAlignment});
    squares.push_back(at::linalg_vector_norm(rows, 2, 1).to(torch::kDouble).square().sum());
  }
  return std::sqrt(torch::stack(squares).sum().item<double>());
}

void DataParallel::zero_gradients() {
  for (const BlockState& state : states_) state.gradients.zero_();
}

}  // namespace deepscale
