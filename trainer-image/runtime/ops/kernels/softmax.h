#pragma once

#include "trainer-image/runtime/ops/kernels/dropout.h"

namespace deepscale::kernels {

/// Which of a block of attention scores count. Its rows are queries, of which `sharing` in turn are of one
/// position and of consecutive heads. Its columns are the keys from `first_key` on.
struct ScoreMask {
  int first_position, first_key;
  int sharing, first_head;
  int window;                // how many keys a query sees at most
  DropoutNoise noise;        // of the sample
  const int* record_starts;  // for each position of the sample; null if it is one record

  struct Row {
    int begin, end;  // the columns that it sees
    int first_key;   // at `begin`
    DropoutNoise noise;

    C10_HOST_DEVICE void clear_unseen(float* values, int width, const auto& lanes) const {
      const auto clear = [](int, float& x) { x = 0; };
      lanes.each(begin, clear, values);
      lanes.each(width - end, clear, values + end);
    }

    C10_HOST_DEVICE void drop(float* seen, const auto& lanes) const {
      if (noise.threshold == 0) return;
      lanes.each(end - begin, [*this](int i, float& x) { x *= noise[first_key + i].factor(); }, seen);
    }
  };

  C10_HOST_DEVICE Row operator[](int64_t row) const {
    const int position = first_position + int(row) / sharing;
    const int start = record_starts == nullptr ? 0 : record_starts[position];
    const int first = position - start < window ? start : position + 1 - window;
    return {first - first_key, position + 1 - first_key, first,
            noise[first_head + int(row) % sharing][position]};
  }
};

/// Replaces the scores by their softmax after dropout, and notes each row's log-sum-exp.
struct Softmax {
  float* scores;
  float* log_sums;
  ScoreMask mask;
  float scale;
  int width;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const ScoreMask::Row own = mask[row];
    float* seen = scores + row * width + own.begin;
    const int count = own.end - own.begin;
    const float highest = lanes.maximum(count, [&](int, float x) { return x * scale; }, read_only(seen));
    const float total =
        lanes.sum(count, [&](int, float& x) { return x = exponential(x * scale - highest); }, seen);
    lanes.each(count, [share = 1 / total](int, float& x) { x *= share; }, seen);
    own.drop(seen, lanes);
    own.clear_unseen(scores + row * width, width, lanes);
    log_sums[row] = highest + logf(total);
  }
};

/// Replaces the scores by what Softmax made of them, and the gradient of that by theirs.
struct SoftmaxBackward {
  float* scores;
  const float* log_sums;
  float* gradients;
  ScoreMask mask;
  float scale;
  int width;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const ScoreMask::Row own = mask[row];
    float* seen = scores + row * width + own.begin;
    float* seen_gradients = gradients + row * width + own.begin;
    const int count = own.end - own.begin;
    own.drop(seen_gradients, lanes);
    const auto weigh = [&, log_sum = log_sums[row]](int, float& x, float dx) {
      x = exponential(x * scale - log_sum);
      return x * dx;
    };
    const float mean = lanes.sum(count, weigh, seen, read_only(seen_gradients));
    lanes.each(
        count, [&](int, float x, float& dx) { dx = x * (dx - mean) * scale; }, read_only(seen),
        seen_gradients);
    own.drop(seen, lanes);
    own.clear_unseen(scores + row * width, width, lanes);
    own.clear_unseen(gradients + row * width, width, lanes);
  }
};

}  // namespace deepscale::kernels
