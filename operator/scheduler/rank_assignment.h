#pragma once

// Which of the job's usable pods take part in the next attempt, and at which rank.

#include "operator/state/observation.h"

namespace deepscale::op {

/// The pods by rank, with null for each that has to be created. While any is null or has no node, the order
/// is provisional. `keeps_ranks` leaves pods the ranks that they have, so that a recovery costs few writes.
std::vector<const Pod*> assign_ranks(const std::vector<const Pod*>& usable, int size, bool keeps_ranks,
                                     const Observation& seen);

}  // namespace deepscale::op
