#include "core/training/gradient_scaling.h"

#include <algorithm>

namespace deepscale {

void GradientScaling::update(bool overflowed) {
  constexpr double kLargestScale = 0x1p64;  // steps with no gradient never overflow
  if (overflowed) {
    state_ = {std::max(1.0, state_.scale * spec_.backoff), 0};
  } else if (++state_.clean_steps >= spec_.interval) {
    state_ = {std::min(kLargestScale, state_.scale * spec_.growth), 0};
  }
}

}  // namespace deepscale
