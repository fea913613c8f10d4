#pragma once

#include "operator/policy/decision.h"

namespace deepscale::op {

/// While an attempt runs: has lib/recovery/policy.h judge it, and hands the verdict to the policy for it.
void supervise(Decision& decision, const Observation& seen);

}  // namespace deepscale::op
