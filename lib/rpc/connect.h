#pragma once

// TCP connections that never block. Addresses are numeric.

#include <string>
#include <vector>

#include "lib/recovery/agent_protocol.h"
#include "lib/storage/file.h"

namespace deepscale::rpc {

struct Connecting {
  Descriptor socket;  ///< None if it failed at once.
  int error = 0;      ///< Then why.
};

Connecting begin_to_connect(const std::string& address, int port);

/// Whether any of them accepts or refuses a connection within a second. Either shows that the network between
/// here and there works. Nothing is sent.
bool is_any_within_reach(const std::vector<Endpoint>& endpoints);

}  // namespace deepscale::rpc
