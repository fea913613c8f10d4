#pragma once

// The planner's part in a `train` job: the choice for `auto`, the check of memory, the pipeline weight.

#include "operator/policy/decision.h"

namespace deepscale::op {

/// Whether the job is about to start or has been edited, and `status.plan` is not made for it as it is. A
/// plan that was made before any of its nodes existed is made again when they do, if the job has not yet
/// started.
bool needs_plan(const Job& job, const NodeTable& nodes);

/// Whether that plan needs something from the volume.
bool awaits_model(const Job& job);

/// Gives the status a plan, fails the job, or makes it wait for its model or for a node to go by. Only a job
/// that has never started waits or fails; an edit that cannot work becomes the plan's refusal.
Decision preflight(const Observation& seen);

}  // namespace deepscale::op
