#pragma once

// A mark in the output folder for each node on which a user's program has finished. If a job's pods go before
// any operator has heard of their success, the next attempt finds the marks and runs nothing.

#include "trainer-image/agent/launch/launchers.h"

namespace deepscale::agent {

/// A volume that cannot be written to fails nothing, since the agents' answers say the same.
void mark_as_finished(const NodeContext& node);

/// Whether all nodes of an earlier attempt of this job have left their marks.
bool has_finished_before(const NodeContext& node);

}  // namespace deepscale::agent
