#pragma once

// An embedding's gradient without atomics. The lookups are sorted by the row that they read, and cut into
// spans, so that a frequent token is not one long chain of additions. A row of the sum is written only for
// the span in which its lookups begin. What later spans have for it is carried, and added afterwards.

#include "trainer-image/runtime/ops/kernels/arithmetic.h"

namespace deepscale::kernels {

inline constexpr int kLookupsInSpan = 32;

struct SortedLookups {
  const int64_t* rows;
  int64_t count;
  int64_t padding_row;  // it gets no gradient

  /// Whether the span begins with lookups of this row that began before it.
  C10_HOST_DEVICE bool carries(int64_t span, int64_t row) const {
    const int64_t first = span * kLookupsInSpan;
    return span > 0 && first < count && rows[first - 1] == row && rows[first] == row;
  }
};

/// A row of the work is a span. `order` gives each sorted lookup's row of `terms`.
template <typename T>
struct AddLookups {
  const T* terms;
  const int64_t* order;
  SortedLookups lookups;
  float* sum;
  float* carried;
  int width;

  C10_HOST_DEVICE void operator()(int64_t span, const auto& lanes) const {
    lanes.each(width, [](int, float& total) { total = 0; }, carried + span * width);
    for (int64_t at = span * kLookupsInSpan; at < (span + 1) * kLookupsInSpan && at < lookups.count; ++at) {
      const int64_t row = lookups.rows[at];
      if (row == lookups.padding_row) continue;
      float* totals = lookups.carries(span, row) ? carried + span * width : sum + row * width;
      lanes.each(width, AddTerm(), terms + order[at] * width, totals);
    }
  }
};

/// The first span that carries for a row adds what all of them carry.
struct AddCarried {
  SortedLookups lookups;
  float* sum;
  const float* carried;
  int width;

  C10_HOST_DEVICE void operator()(int64_t first, const auto& lanes) const {
    const int64_t row = lookups.rows[first * kLookupsInSpan];
    if (lookups.carries(first - 1, row)) return;
    for (int64_t span = first; lookups.carries(span, row); ++span)
      lanes.each(width, AddTerm(), carried + span * width, sum + row * width);
  }
};

}  // namespace deepscale::kernels
