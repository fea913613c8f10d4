#pragma once

#include "lib/training/options.h"

namespace deepscale {

/// The dynamic loss scale that keeps fp16 gradients from vanishing. All ranks must feed it the same news.
class GradientScaling {
 public:
  /// What a checkpoint keeps of it.
  struct State {
    double scale = 1;
    int64_t clean_steps = 0;
    int64_t overflows = 0;  ///< Those that the hysteresis has absorbed.

    bool operator==(const State&) const = default;
  };

  explicit GradientScaling(const LossScaleSpec& spec = {}) : spec_(spec), state_{spec.initial} {}

  double scale() const { return state_.scale; }
  const State& state() const { return state_; }
  void restore(const State& state) { state_ = state; }

  /// Whether an overflow is a reason to skip the step. If not, it means that training has diverged.
  bool can_back_off() const { return spec_.is_fixed || absorbs_overflow() || state_.scale > spec_.minimum; }

  /// Takes note of a step. One whose gradients overflowed must be skipped.
  void update(bool overflowed);

 private:
  bool absorbs_overflow() const { return state_.overflows + 1 < spec_.hysteresis; }

  LossScaleSpec spec_;
  State state_;
};

}  // namespace deepscale
