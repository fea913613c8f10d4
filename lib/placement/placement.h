#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/placement/traffic.h"

namespace deepscale {

/// Free nodes by the name of their pool. A job takes all that it lacks from one pool.
using Pools = std::map<std::string, std::vector<std::string>>;

struct Vacancies {
  Pools pools;
  std::vector<std::string> kept;  ///< By rank: the node that it stays on, or "". Empty if none is kept.
  std::string preferred;          ///< A free node that is taken if that costs no more.
};

/// Gives every rank a node at the least cost that it finds, and returns their names in rank order; none if no
/// pool is large enough. Among equal costs it leaves the largest domains free.
///
/// With a few ranks to place the answer is the optimum. The work is counted in steps, never in time, so the
/// same nodes, in any order, give the same answer.
std::vector<std::string> choose_nodes(const Network& network, const Traffic& traffic,
                                      const Vacancies& vacancies);

}  // namespace deepscale
