#pragma once

#include "operator/policy/decision.h"

namespace deepscale::op {

/// For a finished job: its agents exit, which frees the nodes and keeps the logs. A pod that would run on,
/// for a sidecar or because its agent is out of reach, is deleted. So is the job, after
/// `ttlSecondsAfterFinished`.
void expire(Decision& decision, const Observation& seen);

}  // namespace deepscale::op
