#pragma once

#include "trainer-image/runtime/ops/kernels/arithmetic.h"

namespace deepscale::kernels {

/// LayerNorm, or RMSNorm if there is no bias. With an addend it normalizes input + addend, and stores that
/// sum too. A row is a token, whose mean and scale it notes. The gain is the weight plus `gain_offset`.
template <typename T>
struct Normalize {
  const T* input;
  const T* addend;
  const T* weight;
  const T* bias;
  T* sum;
  T* output;
  float* means;
  float* scales;
  int width;
  float eps;
  float gain_offset;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const int64_t start = row * width;
    const auto moment = [centers = bias != nullptr](int, float x) { return centers ? x : x * x; };
    const auto add = [&](int i, float a, float b, T& total) { return moment(i, total = a + b); };
    float mean = 0;
    float variance = (addend ? lanes.sum(width, add, input + start, addend + start, sum + start)
                             : lanes.sum(width, moment, input + start)) /
                     width;
    const T* values = (addend ? sum : input) + start;
    if (bias) {
      mean = variance;
      variance = lanes.sum(width, [&](int, float x) { return (x - mean) * (x - mean); }, values) / width;
    }
    const float scale = 1 / sqrtf(variance + eps);
    const auto finish = [&](int, float x, float w, T& y, auto... b) {
      y = (((x - mean) * scale * (w + gain_offset)) + ... + float(b));
    };
    bias ? lanes.each(width, finish, values, weight, output + start, bias)
         : lanes.each(width, finish, values, weight, output + start);
    means[row] = mean;
    scales[row] = scale;
  }
};

/// A row is `tokens_in_row` tokens. It gives one term of the weight's gradient and, if `bias_terms` is not
/// null, of the bias's. A `stream_gradient` is added to that of the input.
template <typename T>
struct NormalizeBackward {
  const T* input;
  const T* weight;
  const float* means;
  const float* scales;
  const T* output_gradient;
  const T* stream_gradient;
  T* input_gradient;
  float* weight_terms;
  float* bias_terms;
  int64_t tokens;
  int tokens_in_row;
  int width;
  float gain_offset;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const auto clear = [](int, float& term) { term = 0; };
    lanes.each(width, clear, weight_terms + row * width);
    if (bias_terms) lanes.each(width, clear, bias_terms + row * width);
    for (int64_t token = row * tokens_in_row; token < (row + 1) * tokens_in_row && token < tokens; ++token)
      add_token(row, token, lanes);
  }

  C10_HOST_DEVICE void add_token(int64_t row, int64_t token, const auto& lanes) const {
    const int64_t start = token * width;
    const T* inputs = input + start;
    const T* gradients = output_gradient + start;
    const float mean = means[token];
    const float scale = scales[token];
    const auto project = [&](int, float x, float dy, float w) { return dy * (w + gain_offset) * (x - mean); };
    const float along = lanes.sum(width, project, inputs, gradients, weight) * scale / width;
    const auto shift = [&](int, float dy, float w, float& term) {
      term += dy;
      return dy * (w + gain_offset);
    };
    const float offset =
        bias_terms ? lanes.sum(width, shift, gradients, weight, bias_terms + row * width) / width : 0;
    const auto finish = [&](int, float x, float dy, float w, float& term, T& dx, auto... stream) {
      const float normal = (x - mean) * scale;
      term += dy * normal;
      dx = ((scale * (dy * (w + gain_offset) - offset - normal * along)) + ... + float(stream));
    };
    const auto run = [&](auto... stream) {
      lanes.each(width, finish, inputs, gradients, weight, weight_terms + row * width, input_gradient + start,
                 stream...);
    };
    stream_gradient ? run(stream_gradient + start) : run();
  }
};

}  // namespace deepscale::kernels
