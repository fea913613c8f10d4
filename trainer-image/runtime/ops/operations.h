#pragma once

// The operations that have a fused form. Each also has a plain one, from ATen, which defines its result. On a
// GPU both repeat their bits under RepeatableAlgorithms.

#include "lib/model/activation.h"
#include "trainer-image/runtime/ops/adamw.h"
#include "trainer-image/runtime/ops/heads.h"

namespace deepscale {

class Group;
struct Vocabulary;

/// A low-rank term of a linear layer: scale * dropout(input) A' B' joins some of its outputs.
struct Adapter {
  torch::Tensor a;  ///< [rank, inputs]
  torch::Tensor b;  ///< [outputs, rank]
  int64_t first_output = 0;
  double scale = 1;
  DropoutMask dropout;  ///< It needs an input of three dimensions.
};

/// Of a linear layer. Those that require no gradient get none.
struct Weights {
  torch::Tensor weight;
  torch::Tensor bias;             ///< May be undefined.
  bool transposed = false;        ///< The weight is [inputs, outputs].
  std::vector<Adapter> adapters;  ///< Of one rank, scale and rate of dropout.
};

/// Of MLPs without biases. Each tensor is the experts' matrices, one below the other.
struct ExpertWeights {
  torch::Tensor inner;
  torch::Tensor down;
  Activation activation;
  /// None, or those of the gate, the projection up and the one down, which are stacked alike and drop
  /// nothing.
  std::vector<Adapter> adapters;
};

struct NormSpec {
  double eps;
  double gain_offset = 0;  ///< The gain is the weight plus this.
};

struct Normed {
  torch::Tensor stream;  ///< What was normalized. A residual connection should go on from this.
  torch::Tensor output;
};

/// One form of each. Those of the model take fp32, bf16 or fp16, and have a backward pass. The fused forms
/// add a weight's gradient straight to its GradientCollector's sum.
struct Operations {
  using Tensor = torch::Tensor;

  Tensor (*linear)(const Tensor& input, const Weights& weights);

  /// The `padding_row` gets no gradient. It is -1 if there is none.
  Tensor (*embedding)(const Tensor& weight, const Tensor& rows, int64_t padding_row);

  /// LayerNorm of input + addend over the last dimension. Without a bias it is RMSNorm. The addend may be
  /// undefined too.
  Normed (*norm)(const Tensor& input, const Tensor& addend, const Weights& weights, const NormSpec& spec);

  /// Of [batch, sequence, hidden].
  Tensor (*dropout)(const Tensor& input, const DropoutMask& mask);

  /// Turns the first pairs of channels of [batch, heads, sequence, head size]. The pairs come out in halves,
  /// even if they went in adjacent.
  Tensor (*rotate)(const Tensor& input, const Angles& angles);

  /// layout.views_of(joined), with the queries and the keys rotated.
  Heads (*rotate_heads)(const Tensor& joined, const HeadLayout& layout, const Angles& angles);

  /// linear(activation(inner)). Where `inner` is twice as wide as that takes, its second half multiplies the
  /// activated first.
  Tensor (*activated_linear)(const Tensor& inner, Activation activation, const Weights& weights);

  /// Takes each of `rows` [count, channels] through the MLP of its expert, whose first matrix gives the
  /// `inner` of activated_linear. The rows are sorted by expert, and `ends` (int32) tells where each one's
  /// end.
  Tensor (*experts)(const Tensor& rows, const Tensor& ends, const ExpertWeights& weights);

  /// Gives [batch, heads, sequence, head size].
  Tensor (*attention)(const Heads& heads, const AttentionSpec& spec);

  /// head.summed_cross_entropy(head.logits(hidden), targets). Where gradients are enabled, exactly one
  /// backward pass must follow, and give the result the gradient `result_gradient`: the fused form does that
  /// work at once.
  Tensor (*head_loss)(const Vocabulary& head, const Tensor& hidden, const Tensor& targets,
                      double result_gradient);

  /// Of a flat fp32 tensor whose length is a multiple of 64, as an fp64 scalar.
  Tensor (*squared_norm)(const Tensor& values);

  decltype(&apply_adamw) adamw;
};

Operations plain_operations();
Operations fused_operations();

}  // namespace deepscale
