#pragma once

#include "operator/policy/reconcile.h"

namespace deepscale::op {

/// The warning for a pod in which NCCL has chosen TCP. Empty if its node offers neither InfiniBand nor EFA,
/// or if the job has asked for sockets.
std::string describe_slow_network(const Pod& pod, const Observation& seen);

}  // namespace deepscale::op
