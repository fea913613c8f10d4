#pragma once

// The client's side of a WebSocket (RFC 6455), as far as pods/exec needs it.

#include <string>

#include "lib/kube/http.h"

namespace deepscale::kube {

/// Each message starts with the number of its channel: 0 to 2 as in a process, and 3 for the final Status.
inline constexpr const char* kCommandProtocol = "v4.channel.k8s.io";

/// A fresh value for Sec-WebSocket-Key.
std::string websocket_key();

/// Carries bytes between the socket `ends` and a remote command. See Client::exec.
void relay_command(Wire& wire, int ends);

}  // namespace deepscale::kube
