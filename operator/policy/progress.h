#pragma once

#include "operator/policy/attempt.h"

namespace deepscale::op {

/// Copies the attempt's progress to the status, and brings the goodput up to date.
void show_progress(JobStatus& status, const Progress& progress, Time now);

/// Makes the job Running once it trains, and shows its progress every ten seconds, and when anything ends.
void track_progress(Decision& decision, const Observation& seen, const Attempt& attempt,
                    const Verdict& verdict);

}  // namespace deepscale::op
