#include "deepscale/parallel/block_state.h"

#include <algorithm>

namespace deepscale {

BlockState::BlockState(std::vector<Parameter> parameters) {
  const auto decays = [](const Parameter& parameter) { return parameter.tensor.dim() > 1; };
  std::ranges::stable_partition(parameters, decays);
  int64_t size = 0;
  for (const Parameter& parameter : parameters) {
    slots.push_back({parameter.name, parameter.tensor.sizes().vec(), size});
    size += (parameter.tensor.numel() + kAlignment - 1) / kAlignment * kAlignment;
    if (decays(parameter)) decayed = size;
  }
  const auto options = torch::dtype(torch::kFloat).device(parameters.front().tensor.device());
  weights = torch::zeros({size}, options);
  gradients = torch::zeros({size}, options);
  for (size_t i = 0; i < slots.size(); ++i) {
    parameters[i].tensor.set_data(slots[i].view_of(weights));
    parameters[i].tensor.mutable_grad() = slots[i].view_of(gradients);  // autograd adds to it in place
  }
  first_moments = torch::zeros({size}, options);
  second_moments = torch::zeros({size}, options);
}

}  // namespace deepscale
