#pragma once

// What a fault does to the job: it restarts or fails. Which faults there are, and which of them count against
// `maxRestarts`, is decided in lib/recovery/policy.h, since `deepscale run` goes by the same rules.

#include "operator/policy/attempt.h"

namespace deepscale::op {

/// Ends the attempt on a verdict to restart, and deletes the pods that cannot take part in the next.
void restart(Decision& decision, const Observation& seen, const Attempt& attempt, Verdict verdict);

/// Records a verdict to restart, for a fault that showed at `time`, or to fail.
void record_fault(Decision& decision, const Verdict& verdict, Time time);

void add_recovery(JobStatus& status, Cause cause, const std::string& node, Time time);

/// Whether the next attempt must wait, because the last ones got no further.
bool is_backing_off(const JobStatus& status, Time now);

/// Resets the count of restarts of a job that has long been running.
void forgive_restarts(JobStatus& status, Time now);

}  // namespace deepscale::op
