#pragma once

#include "operator/policy/reconcile.h"

namespace deepscale::op {

/// Between attempts: gives up pods that are of no use, creates those that are missing, and starts the next
/// attempt once every agent answers.
void assemble(Plan& plan, const Observation& seen);

}  // namespace deepscale::op
