#pragma once

#include "lib/planner/engine.h"
#include "lib/planner/hardware.h"

namespace deepscale::planner {

/// `size` ranks, each `stride` after the one before.
struct RankGroup {
  double size = 1;
  double stride = 1;
};

/// The seconds that transfers between a job's ranks take, with all groups of a kind busy at once.
class Fabric {
 public:
  /// `hardware` is one rank's share.
  Fabric(const Hardware& hardware, int slots_per_node, const Calibration& calibration = {});

  /// An all-gather or a reduce-scatter of `bytes` in all, done in so many calls. An all-reduce is two.
  double ring(const RankGroup& group, double bytes, double calls = 1) const;

  /// Each rank deals out `bytes` evenly.
  double all_to_all(const RankGroup& group, double bytes) const;

  /// To the next rank of the group.
  double send(const RankGroup& group, double bytes) const;

 private:
  /// How many of the group share a rank's fast link.
  double neighbours(const RankGroup& group) const;
  double network_bandwidth(const RankGroup& group) const;

  double domain_;
  double link_;
  double network_;
  double link_latency_;
  double network_latency_;
  double congestion_;
};

}  // namespace deepscale::planner
