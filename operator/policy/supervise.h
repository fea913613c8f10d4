#pragma once

#include "operator/policy/reconcile.h"

namespace deepscale::op {

/// While an attempt runs: shows its progress, and ends it as the recovery policy says.
void supervise(Plan& plan, const Observation& seen);

}  // namespace deepscale::op
