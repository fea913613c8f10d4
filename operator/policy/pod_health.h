#pragma once

// What is wrong with a pod that has no running ranks to speak for it.

#include "operator/policy/decision.h"

namespace deepscale::op {

inline constexpr Seconds kFirstAnswerPatience{15};

/// Why the pod cannot take part in an attempt, as a verdict; kContinue if it can. The job backs off from a
/// node that did not take it. `any_answers` tells whether the operator reaches any of the job's agents.
Verdict diagnose(Decision& decision, const Observation& seen, const Pod& pod, bool any_answers);

}  // namespace deepscale::op
