#pragma once

#include "trainer-image/runtime/ops/kernels/arithmetic.h"

namespace deepscale::kernels {

/// One sum for each row of a flat buffer.
struct SumSquares {
  const float* values;
  float* sums;
  int64_t count;
  int width = kFlatRow;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    sums[row] =
        lanes.sum(flat_width(row, count), [](int, float x) { return x * x; }, values + row * kFlatRow);
  }
};

struct AdamRates {
  float gradient_scale;
  float weight_scale;  // decoupled decay
  float penalty;       // decay through the gradient
  float first, second;
  float step_size, root_correction;  // with the corrections for bias
  float eps;
};

/// Clips, decays and updates, in one pass over flat buffers. If `rounded` is not null, it gets the new
/// weights too.
template <typename T>
struct AdamStep {
  float* weights;
  const float* gradients;
  float* first_moments;
  float* second_moments;
  T* rounded;
  int64_t count;
  AdamRates rates;
  int width = kFlatRow;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const auto update = [&](int, float& weight, float given, float& first, float& second, auto&... copy) {
      const float gradient = given * rates.gradient_scale + weight * rates.penalty;
      first += rates.first * (gradient - first);
      second += rates.second * (gradient * gradient - second);
      weight = weight * rates.weight_scale -
               rates.step_size * first / (sqrtf(second) * rates.root_correction + rates.eps);
      ((copy = weight), ...);
    };
    const int64_t start = row * kFlatRow;
    const auto run = [&](auto... copy) {
      lanes.each(flat_width(row, count), update, weights + start, gradients + start, first_moments + start,
                 second_moments + start, copy...);
    };
    rounded ? run(rounded + start) : run();
  }
};

}  // namespace deepscale::kernels
