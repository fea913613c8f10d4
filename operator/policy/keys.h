#pragma once

// What can go wrong with the key in a job's pods.

#include "operator/policy/decision.h"

namespace deepscale::op {

/// The Secrets of pods that are slow to start, which may be for want of them.
std::set<std::string> awaited_keys(const Observation& seen);

/// Replaces all pods if an agent has another key than the operator, as after a reinstall with a new master
/// key. Returns whether it did.
bool replace_pods_with_other_key(Decision& decision, const Observation& seen);

}  // namespace deepscale::op
