#pragma once

#include "trainer-image/runtime/ops/kernels/arithmetic.h"

namespace deepscale::kernels {

/// Each row's log-sum-exp, and its logit in the target's column, or 0 if it has no such column.
template <typename T>
struct CrossEntropy {
  const T* logits;
  const int64_t* columns;
  float* log_sums;
  float* at_targets;
  int64_t stride;
  int width;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const T* own = logits + row * stride;
    const float highest = lanes.maximum(width, [](int, float x) { return x; }, own);
    const float total = lanes.sum(width, [&](int, float x) { return exponential(x - highest); }, own);
    log_sums[row] = highest + logf(total);
    at_targets[row] = columns[row] >= 0 && columns[row] < width ? float(own[columns[row]]) : 0;
  }
};

/// Replaces the logits by the gradient of each row's cross-entropy times its weight.
template <typename T>
struct CrossEntropyBackward {
  T* logits;
  const int64_t* columns;
  const float* log_sums;
  const float* weights;
  int64_t stride;
  int width;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const auto replace = [column = int(columns[row]), log_sum = log_sums[row], weight = weights[row]](int i,
                                                                                                      T& x) {
      x = (exponential(float(x) - log_sum) - (i == column ? 1.F : 0.F)) * weight;
    };
    lanes.each(width, replace, logits + row * stride);
  }
};

}  // namespace deepscale::kernels
