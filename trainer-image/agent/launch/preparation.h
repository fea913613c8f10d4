#pragma once

#include "trainer-image/agent/launch/launchers.h"

namespace deepscale::agent {

/// Gets a node ready for an attempt: writes the hostfile and the DeepSpeed config, and for a user's program
/// makes the output folder, writes our Python modules, enters the working folder and checks that the command
/// and the launcher exist. Returns the placeholders. Throws InputError for what a retry cannot mend, and
/// other exceptions for the rest.
Placeholders prepare_node(const NodeContext& node);

/// What the user should hear of before the ranks start, though it need not be a fault.
std::vector<std::string> node_warnings(const WorkSpec& work, const Placeholders& values);

}  // namespace deepscale::agent
