#pragma once

#include "trainer-image/agent/state/options.h"

namespace deepscale::agent {

/// Runs the agent until the job is over, or until SIGTERM and the end of its ranks. Returns the exit code.
/// Call it from the main thread, before any other exists.
int supervise(const Options& options);

}  // namespace deepscale::agent
