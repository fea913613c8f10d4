#pragma once

#include "operator/policy/attempt.h"

namespace deepscale::op {

/// Sets the message of a job that is training to what a person should know of it. The texts hold no figure
/// that drifts, since each new message is an Event.
void show_warnings(Decision& decision, const Observation& seen, const Attempt& attempt,
                   const Verdict& verdict);

}  // namespace deepscale::op
