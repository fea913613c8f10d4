#pragma once

#include <c10/core/Device.h>

#include "lib/base/json.h"

namespace deepscale::probe {

/// Holds every fused operation, and on a GPU every kernel for attention, against its plain form. Returns a
/// list of {"name", "fault"}, where the fault is empty if there is none. A CPU gets only the small sizes.
Json check_kernels(c10::Device device);

/// Trains a job's `train` on this one rank, and returns its speed, its memory and the profile of one more
/// step.
Json measure_steps(const Json& train);

}  // namespace deepscale::probe
