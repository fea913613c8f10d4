#pragma once

// The lanes of a GPU: a block of threads works on a row, and each thread on eight elements in a row at a
// time. Nothing here is particular to CUDA, so a CPU can run it too, given a `Thread` that offers:
//
//   index(), count()       its place in the block, and the block's size, a multiple of kWarp
//   exchange(value, gap)   the value of the thread of its warp whose index differs by xor with `gap`
//   barrier()              waits for the block's other threads
//   shared()               kMostThreads / kWarp floats that the block shares

#include <type_traits>

#include "trainer-image/runtime/ops/kernels/arithmetic.h"

#ifdef __CUDA_ARCH__
#define DEEPSCALE_ON_GPU(pragma) _Pragma(pragma)
#else
#define DEEPSCALE_ON_GPU(pragma)
#endif

namespace deepscale::kernels {

inline constexpr int kWarp = 32;
inline constexpr int kMostThreads = 512;
inline constexpr int kPack = 8;
inline constexpr int kPackAlignment = 16;

/// The size of the block for a kernel of this width.
constexpr int threads_for(int width) {
  const int warps = (width + kPack * kWarp - 1) / (kPack * kWarp);
  return warps < 1 ? kWarp : warps * kWarp > kMostThreads ? kMostThreads : warps * kWarp;
}

/// Elements of an array in registers. The compiler drops the load if all are overwritten unread.
template <typename T>
class Pack {
 public:
  C10_HOST_DEVICE explicit Pack(T* place) : place_(place), values_(*reinterpret_cast<const Values*>(place)) {}

  C10_HOST_DEVICE T& operator[](int i) { return values_.at[i]; }

  C10_HOST_DEVICE void store() const {
    if constexpr (!std::is_const_v<T>) *reinterpret_cast<Values*>(place_) = values_;
  }

 private:
  struct alignas(kPackAlignment) Values {
    std::remove_const_t<T> at[kPack];
  };

  T* place_;
  Values values_;
};

/// Lane `index` of `count`.
struct PackLanes {
  int index, count;

  /// An element falls to the same lane whether or not the arrays are aligned, so that changes no bit.
  template <typename... T>
  C10_HOST_DEVICE void each(int elements, const auto& call, T*... arrays) const {
    int first = index * kPack;
    if ((reinterpret_cast<uintptr_t>(arrays) | ...) % kPackAlignment == 0) {
      for (; first + kPack <= elements; first += count * kPack)
        on_packs(first, call, Pack<T>(arrays + first)...);
    }
    for (; first < elements; first += count * kPack) {
      DEEPSCALE_ON_GPU("unroll 1")
      for (int i = first; i < first + kPack && i < elements; ++i) call(i, arrays[i]...);
    }
  }

  C10_HOST_DEVICE void each_part(int parts, int width, const auto& call) const {
    const int wanted = (width + kPack - 1) / kPack;
    const int lanes = wanted < count ? wanted : count;
    const int at_once = count / lanes;
    if (index >= at_once * lanes) return;
    for (int part = index / lanes; part < parts; part += at_once) call(part, PackLanes{index % lanes, lanes});
  }

 private:
  C10_HOST_DEVICE static void on_packs(int first, const auto& call, auto... packs) {
    DEEPSCALE_ON_GPU("unroll")
    for (int i = 0; i < kPack; ++i) call(first + i, packs[i]...);
    (packs.store(), ...);
  }
};

template <typename Thread>
class BlockLanes : public PackLanes {
 public:
  C10_HOST_DEVICE explicit BlockLanes(Thread thread)
      : PackLanes{thread.index(), thread.count()}, thread_(thread) {}

  C10_HOST_DEVICE float sum(int elements, const auto& term, auto*... arrays) const {
    return reduce(elements, 0, [](float a, float b) { return a + b; }, term, arrays...);
  }

  C10_HOST_DEVICE float maximum(int elements, const auto& term, auto*... arrays) const {
    return reduce(elements, -INFINITY, [](float a, float b) { return fmaxf(a, b); }, term, arrays...);
  }

 private:
  /// Every thread gets the same result.
  C10_HOST_DEVICE float reduce(int elements, float value, const auto& join, const auto& term,
                               auto*... arrays) const {
    each(elements, [&](int i, auto&... own) { value = join(value, term(i, own...)); }, arrays...);
    for (int gap = kWarp / 2; gap > 0; gap /= 2) value = join(value, thread_.exchange(value, gap));
    float* of_warps = thread_.shared();
    thread_.barrier();  // the previous reduction has been read
    if (index % kWarp == 0) of_warps[index / kWarp] = value;
    thread_.barrier();
    value = of_warps[0];
    for (int warp = 1; warp < count / kWarp; ++warp) value = join(value, of_warps[warp]);
    return value;
  }

  Thread thread_;
};

}  // namespace deepscale::kernels
