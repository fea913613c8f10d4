#pragma once

// How many nodes the next attempt has, and which of the job's usable pods take part.

#include "operator/policy/reconcile.h"

namespace deepscale::op {

/// The largest size that the job can have without waiting for nodes, or else its smallest.
int next_size(const std::vector<const Pod*>& usable, const Observation& seen);

/// Whether a recovery to that size changes it.
bool is_resize(const JobStatus& status, int size);

/// The pods by rank, with null for each that has to be created. While any is null or has no node, the order
/// is provisional. At the same size pods keep their ranks, so that a recovery costs few writes.
std::vector<const Pod*> assign_ranks(const std::vector<const Pod*>& usable, int size,
                                     const Observation& seen);

}  // namespace deepscale::op
