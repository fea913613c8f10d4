#pragma once

// The faults of a job that only the operator can tell, before it has any pod.

#include "operator/policy/decision.h"

namespace deepscale::op {

/// Fails a new job that cannot run, or whose output would be lost or overwritten. Returns whether it did.
bool reject_new_job(Decision& decision, const Observation& seen);

/// Returns whether the output's PersistentVolumeClaim lets the job go on. If not, it waits or fails.
bool check_volume(Decision& decision, const Observation& seen);

}  // namespace deepscale::op
