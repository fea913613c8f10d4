#pragma once

#include "operator/policy/decision.h"

namespace deepscale::op {

/// Lets the pods save and go while `spec.suspend` is set or an edit is faulty, and makes the job pending
/// again afterwards. Returns whether it did either.
bool suspend_or_resume(Decision& decision, const Observation& seen);

}  // namespace deepscale::op
