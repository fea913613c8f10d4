#pragma once

#include "trainer-image/runtime/ops/kernels/arithmetic.h"

namespace deepscale::kernels {

/// The multipliers of a hash of 32 bits. They are below 2^31, so that tensors of int64 can compute it too.
inline constexpr uint32_t kFirstMultiplier = 0x21f0aaad;
inline constexpr uint32_t kSecondMultiplier = 0x735a2d97;

/// A dropout mask that is never stored: each element is a hash of the seed and of its indices.
struct DropoutNoise {
  uint32_t key = 0;
  uint32_t threshold = 0;  // an element is dropped if its key is lower
  float gain = 1;

  /// The part at this index of the first dimension that is left.
  C10_HOST_DEVICE DropoutNoise operator[](int64_t index) const {
    uint32_t bits = key + static_cast<uint32_t>(index);
    bits = (bits ^ (bits >> 16)) * kFirstMultiplier;
    bits = (bits ^ (bits >> 15)) * kSecondMultiplier;
    return {bits ^ (bits >> 15), threshold, gain};
  }

  /// Of one element.
  C10_HOST_DEVICE float factor() const { return key < threshold ? 0 : gain; }
};

inline DropoutNoise noise_of(uint32_t seed, double rate) {
  if (rate >= 1) return {seed, UINT32_MAX, 0};
  return {seed, static_cast<uint32_t>(rate * 0x1p32), static_cast<float>(1 / (1 - rate))};
}

/// Dropout of [batch, sequence, width], which is also its backward pass. A row is a token.
template <typename T>
struct ApplyDropout {
  const T* input;
  T* output;
  DropoutNoise noise;
  int64_t first_sample, first_position, gap_begin, gap_size;
  int first_channel;
  int positions, width;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const int64_t place = first_position + row % positions;
    const DropoutNoise own =
        noise[first_sample + row / positions][place < gap_begin ? place : place + gap_size];
    const auto drop = [own, first = first_channel](int i, float x, T& y) { y = x * own[first + i].factor(); };
    lanes.each(width, drop, input + row * width, output + row * width);
  }
};

}  // namespace deepscale::kernels
