#pragma once

// The operator's one decision: a pure function from what is known of a job to what should be done.
//
// The decision's status is written first, on condition that the job has not changed, and the rest is done
// only if that succeeds. Everything that matters later is in that status or on the pods, so the operator may
// die at any point and its successor goes on from there.

#include "operator/policy/decision.h"

namespace deepscale::op {

/// Applies the policies of this folder in turn. While the job `needs_plan`, `preflight` comes in its place.
Decision reconcile(const Observation& seen);

}  // namespace deepscale::op
