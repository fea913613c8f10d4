#pragma once

#include "lib/job/spec.h"
#include "lib/planner/hardware.h"
#include "lib/training/blocks.h"

namespace deepscale::planner {

/// Throws an InputError, which names the field, for a batch or a sequence that is so far beyond the
/// hardware's memory that no error of the estimate can explain it. The job's layout must suit the model.
/// It passes a model that is too large by itself, since no smaller batch would help.
void check_sizes(const JobSpec& job, const ModelBlocks& model, const Hardware& hardware);

}  // namespace deepscale::planner
