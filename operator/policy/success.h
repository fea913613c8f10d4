#pragma once

// A job succeeds once the ranks of every node have.

#include "operator/policy/attempt.h"

namespace deepscale::op {

/// Records the nodes whose ranks have succeeded, and marks them among the members, so that their success
/// outlasts their pods.
void note_finished_nodes(JobStatus& status, std::vector<Member>& members);

void succeed(Decision& decision, const JobSpec& spec, const Progress& progress);

}  // namespace deepscale::op
