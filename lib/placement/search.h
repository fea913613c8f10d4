#pragma once

// Ways to assign a tree's open ranks, or to assign them better. `effort` scales the steps that one may take.

#include "lib/placement/topology_tree.h"

namespace deepscale::solver {

/// Gives each open rank in turn the domain that is cheapest beside those assigned so far.
Assignment assign_greedily(const TopologyTree& tree);

/// Simulated annealing with a fixed seed, which mends the seams between a tiling's pieces. Never worse than
/// `start`.
Assignment anneal(const TopologyTree& tree, const Assignment& start, double effort);

/// Branch and bound, if few ranks are open. Gives the optimum unless it runs out of steps, and is never worse
/// than `start`.
Assignment exhaust(const TopologyTree& tree, const Assignment& start, double effort);

}  // namespace deepscale::solver
