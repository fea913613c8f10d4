#pragma once

// Which samples are held out, and which source's turn it is. Stored runs depend on these exact values.

#include <cstdint>
#include <span>

namespace deepscale {

/// `held` of `total` samples, evenly spread, are for validation.
struct HoldOut {
  int64_t total = 0;
  int64_t held = 0;

  /// At least one on each side, if there are two.
  static HoldOut of(int64_t total, double fraction);

  /// The number among all samples of the one that has `index` on its own side.
  int64_t sample(int64_t index, bool is_held) const;
};

struct Draw {
  size_t source = 0;
  int64_t earlier = 0;  ///< How many were drawn from that source before.
};

/// Any stretch of positions has the sources in the proportion of their weights, to within a few samples.
Draw draw_at(std::span<const double> weights, uint64_t seed, int64_t position);

}  // namespace deepscale
