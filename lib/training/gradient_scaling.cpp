#include "lib/training/gradient_scaling.h"

#include <algorithm>

namespace deepscale {

void GradientScaling::update(bool overflowed) {
  constexpr double kLargestScale = 0x1p64;  // steps with no gradient never overflow
  const int64_t lag = spec_.grows_late ? 1 : 0;
  if (spec_.is_fixed) return;
  if (overflowed && absorbs_overflow()) {
    state_ = {state_.scale, 0, state_.overflows + 1};
  } else if (overflowed) {
    state_ = {std::max(spec_.minimum, state_.scale * spec_.backoff), 0, state_.overflows};
  } else if (++state_.clean_steps >= spec_.interval + lag) {
    state_ = {std::min(kLargestScale, state_.scale * spec_.growth), lag, 0};
  } else if (spec_.hysteresis_in_a_row) {
    state_.overflows = 0;
  }
}

}  // namespace deepscale
