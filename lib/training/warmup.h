#pragma once

#include <string>

#include "lib/training/options.h"

namespace deepscale {

/// What to tell the author of a run that ends before its warm-up does. Empty for any other, and while the
/// number of steps is not known.
std::string warmup_warning(const TrainingOptions& options);

}  // namespace deepscale
