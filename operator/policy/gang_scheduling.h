#pragma once

// A job that has not started holds all its nodes or none. One that is recovering keeps its survivors.

#include <vector>

#include "operator/policy/decision.h"

namespace deepscale::op {

/// Creates a pod for each rank that is null, or else none. It then says why, and reserves the free nodes that
/// it will need.
void create_missing_pods(Decision& decision, const Observation& seen, const std::vector<const Pod*>& ranks);

/// Returns whether another system has yet to give some of these pods their nodes.
bool wait_for_scheduler(Decision& decision, const Observation& seen, const std::vector<const Pod*>& ranks);

/// The room that a job's own pod has just freed is its own until it has replaced that pod. Otherwise a
/// waiting job would take it between two decisions, and leave this one holding the rest of its nodes in vain.
void reserve_own_nodes(Decision& decision, const Observation& seen);

}  // namespace deepscale::op
