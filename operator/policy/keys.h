#pragma once

// What can go wrong with the key in a job's pods.

#include "operator/policy/reconcile.h"

namespace deepscale::op {

/// The Secrets of pods that are slow to start, which may be for want of them.
std::set<std::string> awaited_keys(const Observation& seen);

/// A pod whose agent has another key than the operator, as after a reinstall with a new master key; or null.
const Pod* find_pod_with_other_key(const Observation& seen);

}  // namespace deepscale::op
