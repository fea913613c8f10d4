#pragma once

// What the agents' answers show of an attempt that has stopped without failing.

#include "lib/recovery/policy.h"

namespace deepscale {

/// For how long no rank has made a step or printed. The answers are of different ages, hence the bounds.
struct Quiet {
  Seconds at_least{};
  Seconds at_most{};
};

Quiet measure_quiet(int attempt, const std::vector<Member>& members);

/// Agents that answer the caller but not each other.
struct Partition {
  size_t worst = 0;  ///< The member that is in most broken pairs; among equals the last, to spare rank 0.
  int pairs = 0;     ///< How many that is.
  Seconds lasted{};  ///< Of the oldest broken pair.
};

Partition find_partition(int attempt, const std::vector<Member>& members);

}  // namespace deepscale
