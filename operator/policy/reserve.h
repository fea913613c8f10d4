#pragma once

// The pods that a job has besides those of its attempt: its spares, and those that it is going to grow onto.

#include "operator/policy/reconcile.h"

namespace deepscale::op {

struct Reserve {
  std::vector<const Pod*> pods;  ///< Those that are sound, the readiest first.
  int ready = 0;
  bool is_filling = false;  ///< Some are new, and likely to be ready soon.
  int broken = 0;           ///< They have failed, and are kept for a while, lest they be replaced in a loop.
};

/// Removes those that are lost or too many.
Reserve sort_out_reserve(Plan& plan, const Observation& seen, const std::vector<const Pod*>& members);

/// Creates those that are missing, where there is room.
void fill_reserve(Plan& plan, const Observation& seen, const std::vector<const Pod*>& members,
                  const Reserve& reserve);

}  // namespace deepscale::op
