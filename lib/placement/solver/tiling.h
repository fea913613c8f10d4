#pragma once

#include "core/cluster/solver/hall.h"

namespace deepscale::solver {

/// Seats a whole job, all of whose ranks are open.
///
/// The job is a grid of stages and ring positions. This walks it along several curves (ring by ring, pipeline
/// by pipeline, and in strips between the two), cuts each into runs for the rooms by dynamic programming, and
/// returns the best.
Seating tile(const Hall& hall, const std::vector<Coordinates>& grid);

}  // namespace deepscale::solver
