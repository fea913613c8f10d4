#pragma once

#include <c10/core/Device.h>
#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include <variant>

#include "trainer-image/runtime/ops/kernels/activation.h"
#include "trainer-image/runtime/ops/kernels/embedding.h"
#include "trainer-image/runtime/ops/kernels/experts.h"
#include "trainer-image/runtime/ops/kernels/loss.h"
#include "trainer-image/runtime/ops/kernels/norm.h"
#include "trainer-image/runtime/ops/kernels/optimizer.h"
#include "trainer-image/runtime/ops/kernels/rotary.h"
#include "trainer-image/runtime/ops/kernels/softmax.h"

namespace deepscale::kernels {

template <template <typename> class... Typed>
using InEveryType = std::variant<Typed<float>..., Typed<c10::BFloat16>..., Typed<c10::Half>..., Softmax,
                                 SoftmaxBackward, AddCarried, SumSquares>;

using Kernel = InEveryType<Normalize, NormalizeBackward, Rotate, Activate, ActivateBackward, ApplyDropout,
                           CrossEntropy, CrossEntropyBackward, AddLookups, AddExpertTerms, AdamStep>;

/// Runs it on LibTorch's threads, with the vector instructions that LibTorch has chosen for this CPU.
void launch_on_cpu(const Kernel& kernel, int64_t rows);

/// Queues it on the device's current stream. Only a build with CUDA has this.
void launch_on_gpu(const Kernel& kernel, int64_t rows, c10::Device device);

}  // namespace deepscale::kernels
