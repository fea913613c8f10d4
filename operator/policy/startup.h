#pragma once

#include "operator/policy/decision.h"

namespace deepscale::op {

/// Between attempts: gives up pods that are of no use, creates those that are missing, and starts the next
/// attempt once every agent answers.
void start_up(Decision& decision, const Observation& seen);

}  // namespace deepscale::op
