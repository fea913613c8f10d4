#pragma once

// What the kernels of this folder share. Each is the arithmetic of a fused operation, written once for CPUs
// and GPUs.
//
// A kernel is called for each row of its work, in any order, with `lanes` that share out a row's elements:
//
//   lanes.each(count, call, arrays...)   calls call(i, arrays[i]...) for each i below count
//   lanes.sum(count, term, arrays...)    adds what such calls return, in a fixed order; `maximum` likewise
//   lanes.each_part(parts, width, call)  calls call(part, lanes) with lanes of its own, which offer `each`
//
// The lanes load and store the arrays, so a GPU's can move 16 bytes at a time. An array that is not const is
// stored whole, and must not overlap another of the same call. Index i always falls to the same lane, so a
// call may read what an earlier one wrote at its own index, and nowhere else. Kernels compute in fp32,
// whatever the type T of their arrays. Their `width` tells how many elements the lanes have to share.

#include <c10/macros/Macros.h>

#include <bit>
#include <cmath>
#include <cstdint>

namespace deepscale::kernels {

/// e^x to 2e-7, for softmax and the sigmoid. On a CPU it has no call and no branch, so that loops vectorise.
/// There it stops growing at 60 and is 0 below -60, which keeps slow subnormal numbers out of later products.
C10_HOST_DEVICE inline float exponential(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  constexpr float kLimit = 60;
  constexpr float kRounder = 0x1.8p23F + 127;  // adding it leaves a biased exponent in the lowest bits
  const float capped = x > kLimit ? kLimit : x;
  const float rounded = capped * 1.44269504F + kRounder;
  const float twos = rounded - kRounder;
  const float r = capped - twos * 0.693359375F + twos * 2.12194440e-4F;  // ln 2 in two parts
  const float high = 1 / 24.F + r * (1 / 120.F + r * (1 / 720.F + r * (1 / 5040.F)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1 / 6.F + r * high)));
  return x < -kLimit ? 0 : series * std::bit_cast<float>(std::bit_cast<uint32_t>(rounded) << 23);
#endif
}

/// 1/x for x of at least 1. A GPU's exact division would take longer than the memory traffic around it.
C10_HOST_DEVICE inline float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, x);
#else
  return 1 / x;
#endif
}

/// Marks an array that a call only reads.
template <typename T>
C10_HOST_DEVICE const T* read_only(T* array) {
  return array;
}

/// A call for `each` that adds one array to another.
struct AddTerm {
  C10_HOST_DEVICE void operator()(int, float term, float& total) const { total += term; }
};

/// A flat buffer is worked on in rows of this length, of which the last may be shorter.
inline constexpr int kFlatRow = 2048;

inline int64_t flat_rows(int64_t count) { return (count + kFlatRow - 1) / kFlatRow; }

C10_HOST_DEVICE inline int flat_width(int64_t row, int64_t count) {
  const int64_t left = count - row * kFlatRow;
  return left < kFlatRow ? static_cast<int>(left) : kFlatRow;
}

}  // namespace deepscale::kernels
