#pragma once

#include <chrono>
#include <optional>
#include <stop_token>

#include "lib/base/clock.h"
#include "lib/kube/config.h"

namespace deepscale::kube {

struct IssuedCredential {
  Credential credential;
  std::optional<Time> expiry;
};

/// Runs the plug-in and checks its answer. Throws ApiError with code 0, whose message never holds a secret
/// from that answer.
IssuedCredential run_exec_plugin(const ExecPlugin& plugin, const Cluster& cluster,
                                 std::chrono::milliseconds timeout, const std::stop_token& stop);

}  // namespace deepscale::kube
