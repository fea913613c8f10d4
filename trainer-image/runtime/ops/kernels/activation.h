#pragma once

#include "lib/model/activation.h"
#include "trainer-image/runtime/ops/kernels/arithmetic.h"

namespace deepscale::kernels {

/// An activation function at one point.
struct Activated {
  float value, slope;
};

C10_HOST_DEVICE inline Activated relu(float x) { return {x < 0 ? 0 : x, x > 0 ? 1.F : 0.F}; }

/// x * sigmoid(linear * x + cubic * x^3), which is SiLU or the tanh form of GELU.
C10_HOST_DEVICE inline Activated self_gated(float x, float linear, float cubic) {
  const float bend = cubic * x * x;
  const float open = reciprocal(1 + exponential(-x * (linear + bend)));
  return {x * open, open * (1 + x * (1 - open) * (linear + 3 * bend))};
}

/// With the normal distribution's tail to 1e-7, by formula 26.2.17 of Abramowitz and Stegun. Unlike erf, that
/// vectorises, and shares its exponential with the slope.
C10_HOST_DEVICE inline Activated gelu(float x) {
  const float density = 0.398942280F * exponential(-0.5F * x * x);
  const float t = reciprocal(1 + 0.2316419F * fabsf(x));
  const float high = 1.781477937F + t * (-1.821255978F + t * 1.330274429F);
  const float tail = density * t * (0.319381530F + t * (-0.356563782F + t * high));
  const float below = x < 0 ? tail : 1 - tail;
  return {x * below, below + x * density};
}

/// Calls `work` with the function, so that no loop has to choose.
C10_HOST_DEVICE void with_function(Activation activation, const auto& work) {
  if (activation == Activation::kRelu) return work([](float x) { return relu(x); });
  if (activation == Activation::kGelu) return work([](float x) { return gelu(x); });
  const bool is_silu = activation == Activation::kSilu;
  work([linear = is_silu ? 1 : 1.595769122F, cubic = is_silu ? 0 : 0.071354816F](float x) {
    return self_gated(x, linear, cubic);
  });
}

/// A row is a token. Its input is `width` values to activate; if `is_gated`, as many follow to multiply them.
template <typename T>
struct Activate {
  const T* input;
  T* output;
  int width;
  Activation activation;
  bool is_gated;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const T* inputs = input + row * width * (is_gated ? 2 : 1);
    with_function(activation, [&](const auto& function) {
      const auto finish = [&](int, float x, T& y, auto... up) { y = (function(x).value * ... * float(up)); };
      is_gated ? lanes.each(width, finish, inputs, output + row * width, inputs + width)
               : lanes.each(width, finish, inputs, output + row * width);
    });
  }
};

/// `exchanged` comes as the gradient of Activate's output, and leaves as that output.
template <typename T>
struct ActivateBackward {
  const T* input;
  T* exchanged;
  T* input_gradient;
  int width;
  Activation activation;
  bool is_gated;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const int64_t start = row * width * (is_gated ? 2 : 1);
    const T* inputs = input + start;
    T* gradients = input_gradient + start;
    with_function(activation, [&](const auto& function) {
      const auto alone = [&](int, float x, T& y, T& dx) {
        const Activated at = function(x);
        dx = float(y) * at.slope;
        y = at.value;
      };
      const auto gated = [&](int, float x, float up, T& y, T& dx, T& dup) {
        const Activated at = function(x);
        const float dy = y;
        dx = dy * up * at.slope;
        dup = dy * at.value;
        y = at.value * up;
      };
      T* outputs = exchanged + row * width;
      is_gated ? lanes.each(width, gated, inputs, inputs + width, outputs, gradients, gradients + width)
               : lanes.each(width, alone, inputs, outputs, gradients);
    });
  }
};

}  // namespace deepscale::kernels
