#pragma once

// How many nodes an elastic or edited job trains on.

#include <optional>
#include <vector>

#include "operator/policy/attempt.h"

namespace deepscale::op {

/// The largest size that the job can have without waiting for nodes, or else its smallest.
int next_size(const std::vector<const Pod*>& usable, const Observation& seen);

/// Whether a recovery to that size changes it.
bool is_resize(const JobStatus& status, int size);

/// For an attempt that is about to start at that size: records a resize that a fault has forced.
void record_resize(Decision& decision, const JobSpec& spec, int size);

/// A verdict to save, if the running attempt should give way to one of another size.
std::optional<Verdict> resize_attempt(const JobSpec& spec, const JobStatus& status, const Spares& spares);

}  // namespace deepscale::op
