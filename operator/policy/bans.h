#pragma once

// Telling a faulty node from a faulty program: the job is moved off a suspect, and if its replacement does no
// better, the program is at fault.

#include <functional>

#include "operator/resources/status.h"

namespace deepscale::op {

bool is_banned(const JobStatus& status, const std::string& node);

/// Turns a restart for the failure of node rank `rank` into BadNode where that is due, and clears the last
/// suspect where it is not to blame. `has_replacement` is asked only if it matters.
void weigh_failure(JobStatus& status, Verdict& verdict, int rank,
                   const std::function<bool()>& has_replacement);

/// Whether to replace the straggler of node rank `rank`, if a node is at hand. May clear the last suspect.
bool weigh_slowness(JobStatus& status, int rank);

void ban(JobStatus& status, const std::string& node, Cause cause, int rank);

}  // namespace deepscale::op
