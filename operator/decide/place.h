#pragma once

#include "core/cluster/traffic.h"
#include "operator/decide/reconcile.h"

namespace deepscale::op {

struct Placement {
  std::vector<NewPod> pods;  ///< One for each empty rank, or none at all.
  /// If there are none: what the job lacks, for a person, and the free nodes that it is going to need.
  std::string shortage;
  std::vector<std::string> awaited;
};

/// Chooses nodes for the ranks that have no pod.
Placement place(const std::vector<const Pod*>& ranks, const Observation& seen);

/// Puts a whole set of pods, each on a node, in rank order. Those that have a rank keep it, and the others
/// get the cheapest of the rest.
std::vector<const Pod*> in_rank_order(const std::vector<const Pod*>& pods, const Observation& seen);

PlacementCost cost_of(const std::vector<const Pod*>& ranks, const Observation& seen);

}  // namespace deepscale::op
