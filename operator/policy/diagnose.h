#pragma once

// What is wrong with a pod that has no running ranks to speak for it.

#include "operator/policy/reconcile.h"

namespace deepscale::op {

inline constexpr Seconds kFirstAnswerPatience{15};

/// Why the pod cannot take part in an attempt, as a verdict; kContinue if it can. A node that did not take it
/// is shunned. `any_answers` tells whether the operator reaches any of the job's agents.
Verdict diagnose(const Pod& pod, Plan& plan, const Observation& seen, bool any_answers);

bool reaches_any_agent(const Observation& seen);

/// Keeps the job's new pods off the node for a while.
void shun(Plan& plan, const std::string& node, const std::string& reason, Time now);

/// Whether the pod waits because something went wrong, rather than because starting takes time.
bool has_start_error(const Pod& pod);

/// Whether the scheduler holds it back for a claim, rather than for a node.
bool awaits_claim(const Pod& pod);

/// Whether the scheduler has had time to find it a node, and has not.
bool finds_no_node(const Pod& pod, Time now);

}  // namespace deepscale::op
