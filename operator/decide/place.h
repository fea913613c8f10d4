#pragma once

#include "operator/decide/reconcile.h"

namespace deepscale::op {

struct Placement {
  std::vector<NewPod> pods;  ///< One for each empty rank, or none at all.
  std::string shortage;      ///< If there are none: what the job lacks, for a person.
};

/// Chooses nodes for the ranks that have no pod.
Placement place(const std::vector<const Pod*>& ranks, const Observation& seen);

}  // namespace deepscale::op
