#pragma once

// The fused forms, whose contracts stand in operations.h, and what they share.

#include <torch/csrc/autograd/custom_function.h>

#include "trainer-image/runtime/ops/kernels/launch.h"
#include "trainer-image/runtime/ops/operations.h"

namespace deepscale::fused {

using torch::Tensor;
using Context = torch::autograd::AutogradContext;
using Gradients = torch::autograd::variable_list;

Tensor linear(const Tensor& input, const Weights& weights);
Tensor embedding(const Tensor& weight, const Tensor& rows, int64_t padding_row);
Normed norm(const Tensor& input, const Tensor& addend, const Weights& weights, const NormSpec& spec);
Tensor dropout(const Tensor& input, const DropoutMask& mask);
Tensor rotate(const Tensor& input, const Angles& angles);
Heads rotate_heads(const Tensor& joined, const HeadLayout& layout, const Angles& angles);
Tensor activated_linear(const Tensor& inner, Activation activation, const Weights& weights);
Tensor experts(const Tensor& rows, const Tensor& ends, const ExpertWeights& weights);
Tensor attention(const Heads& heads, const AttentionSpec& spec);
Tensor head_loss(const Vocabulary& head, const Tensor& hidden, const Tensor& targets, double result_gradient);
Tensor squared_norm(const Tensor& values);
void adamw(const AdamState& state, const Tensor& gradients, const Tensor& rounded, int64_t decayed,
           const OptimizerSpec& spec, const Update& update);

/// Converts to a pointer to the tensor's first element, after checking the type; to null if it is undefined.
struct Elements {
  const Tensor& tensor;

  template <typename T>
  operator T*() const {
    return tensor.defined() ? tensor.data_ptr<std::remove_const_t<T>>() : nullptr;
  }
};

inline void launch(const kernels::Kernel& kernel, int64_t rows, torch::Device device) {
#ifdef DEEPSCALE_CUDA
  if (device.is_cuda()) return kernels::launch_on_gpu(kernel, rows, device);
#endif
  TORCH_CHECK(device.is_cpu(), "this build has no kernels for ", device);
  kernels::launch_on_cpu(kernel, rows);
}

/// Launches the kernel with these members, for the type and the device of `like`.
template <template <typename> class Typed>
void launch_like(const Tensor& like, int64_t rows, const auto&... members) {
  const auto type = like.scalar_type();
  launch(type == torch::kBFloat16 ? kernels::Kernel(Typed<c10::BFloat16>(members...))
         : type == torch::kHalf   ? kernels::Kernel(Typed<c10::Half>(members...))
                                  : kernels::Kernel(Typed<float>(members...)),
         rows, like.device());
}

/// An autograd Function takes a tensor that may be undefined in this form.
inline std::optional<Tensor> if_defined(const Tensor& tensor) {
  return tensor.defined() ? std::optional(tensor) : std::nullopt;
}

/// [batch, heads, sequence, head size] with the heads of a position side by side, as a linear layer makes and
/// takes them.
inline Tensor empty_heads(const Tensor& like, int64_t channels) {
  return torch::empty_permuted({like.size(0), like.size(1), like.size(2), channels}, {0, 2, 1, 3},
                               like.options());
}

}  // namespace deepscale::fused
