#pragma once

#include "trainer-image/runtime/ops/kernels/arithmetic.h"

namespace deepscale::kernels {

/// Of a tensor [batch, heads, sequence, head size] whose channels are contiguous.
struct HeadStrides {
  int64_t sample, head, position;
};

/// Turns pairs of channels, and copies the rest. A row is a position of a sample. A direction of -1 turns
/// back.
template <typename T>
struct Rotate {
  struct Pair {
    T first, second;
  };

  const T* input;
  T* output;
  const float* cosines;
  const float* sines;
  HeadStrides from, to;
  int positions, heads, channels, pairs;
  bool reads_adjacent, writes_adjacent;  // or else a pair has one channel in each half
  float direction;
  int width = heads * ((channels + 1) / 2);

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const int64_t sample = row / positions;
    const int64_t position = row - sample * positions;
    const float* cosine = cosines + position * pairs;
    const float* sine = sines + position * pairs;
    const auto rotate = [&](int, float c, float s, float a, float b, T& first, T& second) {
      first = a * c - b * s * direction;
      second = b * c + a * s * direction;
    };
    const auto rotate_from_pairs = [&](int i, float c, float s, const Pair& x, T& first, T& second) {
      rotate(i, c, s, x.first, x.second, first, second);
    };
    const auto rotate_to_pairs = [&](int i, float c, float s, float a, float b, Pair& y) {
      rotate(i, c, s, a, b, y.first, y.second);
    };
    const auto copy = [](int, const T& x, T& y) { y = x; };
    lanes.each_part(heads, (channels + 1) / 2, [&](int head, const auto& own) {
      const T* x = input + sample * from.sample + head * from.head + position * from.position;
      T* y = output + sample * to.sample + head * to.head + position * to.position;
      if (reads_adjacent) {
        own.each(pairs, rotate_from_pairs, cosine, sine, reinterpret_cast<const Pair*>(x), y, y + pairs);
      } else if (writes_adjacent) {
        own.each(pairs, rotate_to_pairs, cosine, sine, x, x + pairs, reinterpret_cast<Pair*>(y));
      } else {
        own.each(pairs, rotate, cosine, sine, x, x + pairs, y, y + pairs);
      }
      own.each(channels - 2 * pairs, copy, x + 2 * pairs, y + 2 * pairs);
    });
  }
};

}  // namespace deepscale::kernels
