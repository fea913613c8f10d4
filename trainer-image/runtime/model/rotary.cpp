#include "deepscale/model/rotary.h"

namespace deepscale {

torch::Tensor Rotary::operator()(const torch::Tensor& input) const {
  auto& [config, cosines, sines] = *table_;
  const int64_t pairs = std::ssize(config.frequencies);
  if (pairs == 0) return input;
  if (!cosines.defined() || cosines.size(0) != input.size(2)) {
    const torch::Tensor angles = torch::outer(torch::arange(input.size(2), torch::kDouble),
                                              torch::tensor(config.frequencies, torch::kDouble));
    cosines = (angles.cos() * config.amplitude).to(input.options());
    sines = (angles.sin() * config.amplitude).to(input.options());
  }
  // Adjacent pairs come out in halves too. Queries and keys are reordered alike, so their products are
  // unchanged.
  const torch::Tensor first =
      config.adjacent_pairs ? input.slice(-1, 0, 2 * pairs, 2) : input.slice(-1, 0, pairs);
  const torch::Tensor second =
      config.adjacent_pairs ? input.slice(-1, 1, 2 * pairs, 2) : input.slice(-1, pairs, 2 * pairs);
  std::vector<torch::Tensor> channels = {first * cosines - second * sines, second * cosines + first * sines};
  if (input.size(-1) > 2 * pairs) channels.push_back(input.slice(-1, 2 * pairs));
  return torch::cat(channels, -1);
}

}  // namespace deepscale
