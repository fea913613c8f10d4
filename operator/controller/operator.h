#pragma once

#include <string>
#include <vector>

#include "operator/controller/scope.h"
#include "operator/resources/pod_template.h"

namespace deepscale::op {

struct OperatorOptions {
  std::string ns;       ///< Where the master key is kept.
  std::string address;  ///< Where agents reach the operator.
  int link_port = 8470;
  int health_port = 8081;
  int metrics_port = 8443;
  bool makes_network_policies = true;
  Scope scope;
  PodDefaults pod_defaults;
  std::vector<std::string> topology_levels;
};

/// Serves the jobs while it holds the lease, until SIGTERM or SIGINT. Call it from the main thread, before
/// any other exists.
void run_operator(const OperatorOptions& options);

}  // namespace deepscale::op
