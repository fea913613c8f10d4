#include "trainer-image/runtime/models/rotary.h"

namespace deepscale {

const Angles& Rotary::angles_for(const torch::Tensor& input) const {
  auto& [config, angles] = *table_;
  if (!angles.cosines.defined() || angles.cosines.size(0) != input.size(1)) {
    const torch::Tensor turns = torch::outer(torch::arange(input.size(1), torch::kDouble),
                                             torch::tensor(config.frequencies, torch::kDouble));
    angles = {(turns.cos() * config.amplitude).to(input.device(), torch::kFloat),
              (turns.sin() * config.amplitude).to(input.device(), torch::kFloat), config.adjacent_pairs};
  }
  return angles;
}

}  // namespace deepscale
