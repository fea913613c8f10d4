#include <ATen/Parallel.h>
#include <ATen/Version.h>

#include <array>

#include "trainer-image/runtime/ops/kernels/launch.h"

namespace deepscale::kernels {
namespace {

/// Loops for the compiler to vectorise. The order of a sum is fixed, whatever the vectors' width.
struct VectorLanes {
  static constexpr int kPartials = 32;

  void each(int count, const auto& call, auto*... arrays) const {
#pragma omp simd
    for (int i = 0; i < count; ++i) call(i, arrays[i]...);
  }

  void each_part(int parts, int, const auto& call) const {
    for (int part = 0; part < parts; ++part) call(part, *this);
  }

  float reduce(int count, float start, const auto& join, const auto& term, auto*... arrays) const {
    std::array<float, kPartials> partials;
    partials.fill(start);
    const auto add = [&](int first, int terms) {
      each(terms, [&](int i) { partials[i] = join(partials[i], term(first + i, arrays[first + i]...)); });
    };
    int done = 0;
    for (; done + kPartials <= count; done += kPartials) add(done, kPartials);
    add(done, count - done);
#pragma GCC unroll 5
    for (int half = kPartials / 2; half > 0; half /= 2)
      each(half, [&](int i) { partials[i] = join(partials[i], partials[half + i]); });
    return partials[0];
  }

  float sum(int count, const auto& term, auto*... arrays) const {
    return reduce(count, 0, [](float a, float b) { return a + b; }, term, arrays...);
  }

  float maximum(int count, const auto& term, auto*... arrays) const {
    return reduce(count, -INFINITY, [](float a, float b) { return a > b ? a : b; }, term, arrays...);
  }
};

// The kernel is a copy, so that the compiler knows that no store changes it.
template <typename K>
[[gnu::flatten]] void run_rows(K kernel, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) kernel(row, VectorLanes());
}

#ifdef __x86_64__
template <typename K>
[[gnu::flatten, gnu::target("avx2,fma")]] void run_rows_avx2(K kernel, int64_t begin, int64_t end) {
  run_rows(kernel, begin, end);
}

template <typename K>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512bw,avx512dq,fma")]] void run_rows_avx512(K kernel,
                                                                                             int64_t begin,
                                                                                             int64_t end) {
  run_rows(kernel, begin, end);
}
#endif

template <typename K>
auto best_form() {
#ifdef __x86_64__
  const std::string capability = at::get_cpu_capability();
  if (capability == "AVX512") return &run_rows_avx512<K>;
  if (capability == "AVX2") return &run_rows_avx2<K>;
#endif
  return &run_rows<K>;
}

}  // namespace

void launch_on_cpu(const Kernel& kernel, int64_t rows) {
  constexpr int64_t kFewestRowsForAThread = 16;
  std::visit(
      [&]<typename K>(const K& each) {
        const auto run = best_form<K>();
        at::parallel_for(0, rows, kFewestRowsForAThread,
                         [&](int64_t begin, int64_t end) { run(each, begin, end); });
      },
      kernel);
}

}  // namespace deepscale::kernels
