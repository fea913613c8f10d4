#pragma once

#include "lib/placement/topology_tree.h"

namespace deepscale::solver {

/// Assigns a whole job, all of whose ranks are open.
///
/// The job is a grid of stages and ring positions. This walks it along several curves (ring by ring, pipeline
/// by pipeline, and in strips between the two), cuts each into runs for the domains by dynamic programming,
/// and returns the best.
Assignment tile(const TopologyTree& tree, const std::vector<Coordinates>& grid);

}  // namespace deepscale::solver
