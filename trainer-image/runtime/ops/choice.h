#pragma once

// Which form of each operation a job uses.

#include "lib/training/host_group.h"
#include "trainer-image/runtime/ops/trial.h"

namespace deepscale {

/// Tries each operation on the device, at each of the sizes and in every type. One that differs from its
/// plain form, does not repeat its bits or throws is replaced by that form. Returns the names of those, each
/// with the cause.
std::vector<std::string> replace_differing(Operations& operations, torch::Device device,
                                           std::span<const TrialSizes> sizes = kStartUpSizes);

/// The fused ones; on a GPU only those that pass that check, with a warning for each of the others.
/// DEEPSCALE_KERNELS=plain chooses the plain ones. Throws InputError for another value than that or `fused`.
Operations choose_operations(torch::Device device);

/// With the plain form wherever any rank has that. The forms round differently, and make different
/// collectives.
Operations common_operations(Operations own, const HostGroup& group);

}  // namespace deepscale
