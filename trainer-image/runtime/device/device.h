#pragma once

#include <c10/core/Device.h>

#include <cstdint>

#include "deepscale/distributed/environment.h"

namespace deepscale {

/// Selects this rank's GPU where LibTorch has CUDA and a GPU is present, else the CPU, and starts counting
/// its tensor memory. DEEPSCALE_DEVICE=cpu or cuda insists on one. Throws InputError if GPUs are too few.
c10::Device open_device(const RankEnvironment& place);

/// The most bytes that tensors on the device have held at once.
int64_t peak_bytes(c10::Device device);

/// The memory that one rank can expect: its GPU's, or its share of the machine's.
int64_t available_bytes(c10::Device device, const RankEnvironment& place);

}  // namespace deepscale
