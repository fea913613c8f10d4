#pragma once

#include <vector>

#include "lib/base/clock.h"
#include "lib/training/grid.h"

namespace deepscale {

inline constexpr double kSlowFactor = 1.5;

/// Finds a node that has computed kSlowFactor times slower than the median of the other nodes of its pipeline
/// stage, without a break, for 20 steps and a minute. Steps are judged in stretches of a few seconds, since
/// one alone is mostly noise.
class StragglerWatch {
 public:
  StragglerWatch(const Layout& layout, int slots_per_node);

  /// Returns whether that ends a stretch.
  bool add_step(Seconds duration);

  /// `computing` has, by rank, the seconds of that stretch that were not spent waiting for other ranks.
  /// Returns the slow node's rank, or -1.
  int judge(const std::vector<double>& computing);

 private:
  struct Stretch {
    int steps = 0;
    Seconds duration{};
  };

  std::vector<bool> slow_nodes_in(const std::vector<double>& computing) const;

  Layout layout_;
  int slots_per_node_;
  Stretch current_;
  Stretch ended_;
  std::vector<Stretch> slow_for_;  // by node
};

}  // namespace deepscale
