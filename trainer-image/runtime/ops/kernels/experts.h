#pragma once

#include "trainer-image/runtime/ops/kernels/arithmetic.h"

namespace deepscale::kernels {

/// Adds a grouped product, of `count` elements for each expert, to their sums. It leaves out the experts that
/// had no rows, for which the product holds whatever was in its memory on some GPUs. A row is a flat row of
/// an expert.
template <typename T>
struct AddExpertTerms {
  const T* terms;
  const int* ends;
  float* sums;
  int64_t count;
  int64_t rows_of_expert = flat_rows(count);
  int width = kFlatRow;

  C10_HOST_DEVICE void operator()(int64_t row, const auto& lanes) const {
    const int64_t expert = row / rows_of_expert;
    if (ends[expert] == (expert > 0 ? ends[expert - 1] : 0)) return;
    const int64_t own_row = row - expert * rows_of_expert;
    const int64_t start = expert * count + own_row * kFlatRow;
    lanes.each(flat_width(own_row, count), AddTerm(), terms + start, sums + start);
  }
};

}  // namespace deepscale::kernels
