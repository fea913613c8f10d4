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

  /// `computing` has, by rank, the seconds of a step that were not spent waiting for other ranks.
  void add_step(const std::vector<double>& computing, Seconds duration);

  /// Its node rank, or -1.
  int slow_node() const;

 private:
  struct Stretch {
    int steps = 0;
    Seconds duration{};
  };

  std::vector<bool> slow_nodes_of_stretch() const;

  Layout layout_;
  int slots_per_node_;
  std::vector<double> computing_;  // by rank, in the current stretch
  Stretch current_;
  std::vector<Stretch> slow_for_;  // by node
};

}  // namespace deepscale
