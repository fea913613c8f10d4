#pragma once

// NCCL tells which network it has chosen only in its log, and only at the level INFO.

#include <string_view>

#include "trainer-image/agent/launch/launchers.h"

namespace deepscale::agent {

/// Takes the variables of this node's last command. On the last of several nodes it turns that level on,
/// unless they or the container's configure the log. One rank is enough, since all must choose the same
/// network.
void turn_on_nccl_log(Variables& variables, const NodeContext& node);

/// Whether it is a line of that level.
bool is_nccl_info(std::string_view line);

/// Whether NCCL or its libfabric plug-in says there that traffic between nodes goes over TCP.
bool tells_of_sockets(std::string_view line);

}  // namespace deepscale::agent
