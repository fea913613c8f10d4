#pragma once

// Ways to seat a hall's open ranks, or to seat them better. `effort` scales the steps that one may take.

#include "core/cluster/solver/hall.h"

namespace deepscale::solver {

/// Gives each open rank in turn the room that is cheapest beside those seated so far.
Seating seat_greedily(const Hall& hall);

/// Simulated annealing with a fixed seed, which mends the seams between a tiling's pieces. Never worse than
/// `start`.
Seating anneal(const Hall& hall, const Seating& start, double effort);

/// Branch and bound, if few ranks are open. Gives the optimum unless it runs out of steps, and is never worse
/// than `start`.
Seating exhaust(const Hall& hall, const Seating& start, double effort);

}  // namespace deepscale::solver
