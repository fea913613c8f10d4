#pragma once

#include "operator/policy/attempt.h"

namespace deepscale::op {

/// Tells the ranks to save and stop, for a drain, a resize or a move, and sets the deadline for that. The
/// restart follows in a later decision.
void stop_gracefully(Decision& decision, const Observation& seen, const Attempt& attempt,
                     const Verdict& verdict);

}  // namespace deepscale::op
