#pragma once

#include "lib/job/spec.h"

namespace deepscale::cli {

/// Trains the job on this machine, with an agent for each of its nodes and the operator's recovery policy.
/// Returns 0 if it succeeded, 1 if it failed, and 128 plus the signal if it was interrupted and has saved.
/// Throws InputError if it cannot start. Call it from the main thread, before any other exists.
int run_job(const JobSpec& job);

}  // namespace deepscale::cli
