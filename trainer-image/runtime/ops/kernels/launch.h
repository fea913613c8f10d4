#pragma once

#include <c10/core/Device.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include <variant>

#include "deepscale/kernels/activation.h"
#include "deepscale/kernels/embedding.h"
#include "deepscale/kernels/experts.h"
#include "deepscale/kernels/loss.h"
#include "deepscale/kernels/norm.h"
#include "deepscale/kernels/optimizer.h"
#include "deepscale/kernels/rotary.h"
#include "deepscale/kernels/softmax.h"

namespace deepscale::kernels {

template <template <typename> class... Typed>
using InEveryType = std::variant<Typed<float>..., Typed<c10::BFloat16>..., Typed<c10::Half>..., Weigh,
                                 WeighBack, AddCarried, SumSquares>;

using Kernel = InEveryType<Normalize, NormalizeBack, Rotate, Activate, ActivateBack, Drop, Score, ScoreBack,
                           AddLookups, AddExpertTerms, AdamStep>;

/// Runs it on LibTorch's threads, with the vector instructions that LibTorch has chosen for this CPU.
void launch_on_cpu(const Kernel& kernel, int64_t rows);

/// Queues it on the device's current stream. Only a build with CUDA has this.
void launch_on_gpu(const Kernel& kernel, int64_t rows, c10::Device device);

}  // namespace deepscale::kernels
