#pragma once

// The implementations among which the fused attention chooses. None makes a matrix of all scores that
// outlives a call, and all repeat their bits under RepeatableAlgorithms.

#include <functional>
#include <span>

#include "trainer-image/runtime/ops/heads.h"

namespace deepscale::fused {

using Attention = std::function<torch::Tensor(const Heads&, const AttentionSpec&)>;

/// For any device, type and size. Its dropout masks are those of the plain form.
torch::Tensor blockwise_attention(const Heads& heads, const AttentionSpec& spec);

/// A library's kernel for 16 bits.
struct AttentionKernel {
  const char* name;
  /// Prepares it for heads of just these sizes and strides, with this window and rate of dropout, and
  /// for any records if the spec has some. Throws c10::NotImplementedError where the library has no kernel
  /// for them that repeats its bits.
  Attention (*plan)(const Heads& heads, const AttentionSpec& spec);
};

Attention plan_cudnn_attention(const Heads& heads,
                               const AttentionSpec& spec);  ///< Only in a build with CUDA.
Attention plan_flash_attention(const Heads& heads, const AttentionSpec& spec);

/// Those of this build for GPUs, the fastest first.
std::span<const AttentionKernel> gpu_attention_kernels();

struct AttentionChoice {
  std::string name = "blocks";
  Attention attention = blockwise_attention;
  std::vector<std::string>
      unsupported;                  ///< The kernels before it that do not offer this, each with the cause.
  std::vector<std::string> failed;  ///< And those that offer it and fail their check.
};

/// The first of the kernels that passes its check on random heads like these, or else blockwise_attention.
AttentionChoice choose_attention(std::span<const AttentionKernel> candidates, const Heads& heads,
                                 const AttentionSpec& spec);

}  // namespace deepscale::fused
