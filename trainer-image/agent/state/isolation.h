#pragma once

// When an agent must assume that its node has been given up.
//
// The operator replaces a node that is silent for the job's nodeTimeout, and cannot tell it so. An attempt is
// therefore confirmed to an agent all the time: by the operator's calls, and by the answers of the next agent
// in rank order. Either is enough, so an operator that is away stops nothing. Nodes that are all cut off
// together still confirm each other, and are stopped by their replacements' lease: see lease/policy.h.

#include <optional>

#include "lib/recovery/agent_protocol.h"

namespace deepscale::agent {

struct Isolation {
  std::optional<Seconds> halt_after;  ///< Absent for ranks that can do no harm beside their replacements.
  Seconds unconfirmed_for{};
  int failed_probes = 0;  ///< For the operator, since the last confirmation.
  /// The next agent has answered in this attempt, and had neither finished nor been told to stop.
  bool expects_next = false;
};

enum class FencingAction { kContinue, kProbe, kHalt };

FencingAction choose_fencing_action(const Isolation& isolation, const AgentStatus& status);

/// Whether the next agent's silence means nothing, as in a job of one node. Only the network's own state can
/// then tell an operator that is away from one that is out of reach.
bool is_on_its_own(const Isolation& isolation, const AgentStatus& status);

}  // namespace deepscale::agent
