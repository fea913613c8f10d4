#include "trainer-image/runtime/ops/kernels/dropout.h"
#include "trainer-image/runtime/ops/operations.h"
#include "trainer-image/runtime/ops/vocabulary.h"

namespace deepscale {
namespace plain {
namespace {

using torch::Tensor;

Tensor embedding(const Tensor& weight, const Tensor& rows, int64_t padding_row) {
  return torch::embedding(weight, rows, padding_row);
}

Normed norm(const Tensor& input, const Tensor& addend, const Weights& weights, const NormSpec& spec) {
  const Tensor stream = addend.defined() ? input + addend : input;
  const Tensor& bias = weights.bias;
  if (spec.gain_offset != 0) {  // in fp32, since 16 bits would lose a small weight beside the offset
    const Weights wide{weights.weight.to(torch::kFloat) + spec.gain_offset,
                       bias.defined() ? bias.to(torch::kFloat) : bias};
    return {stream, norm(stream.to(torch::kFloat), {}, wide, {spec.eps}).output.to(stream.dtype())};
  }
  const Tensor& gain = weights.weight;
  return {stream, bias.defined() ? torch::layer_norm(stream, gain.sizes(), gain, bias, spec.eps)
                                 : torch::rms_norm(stream, gain.sizes(), gain, spec.eps)};
}

/// With the hash of kernels::DropoutNoise.
Tensor dropout(const Tensor& input, const DropoutMask& mask) {
  constexpr int64_t kLowBits = UINT32_MAX;
  const auto fold = [](const Tensor& bits, int shift) { return bits ^ bits.bitwise_right_shift(shift); };
  const auto numbers = input.options().dtype(torch::kLong);
  Tensor keys = torch::full({}, int64_t{mask.seed}, numbers);
  for (int64_t d = 0; d < input.dim(); ++d) {
    Tensor places = torch::arange(input.size(d), numbers) + (d < 3 ? mask.offsets[d] : 0);
    if (d == 1) places = places + (places >= mask.gap.begin) * mask.gap.size();
    keys = (keys.unsqueeze(-1) + places) & kLowBits;
    keys = (fold(keys, 16) * int64_t{kernels::kFirstMultiplier}) & kLowBits;
    keys = fold((fold(keys, 15) * int64_t{kernels::kSecondMultiplier}) & kLowBits, 15);
  }
  const kernels::DropoutNoise noise = kernels::noise_of(mask.seed, mask.rate);
  return input * (keys >= int64_t{noise.threshold}) * noise.gain;
}

Tensor linear(const Tensor& input, const Weights& weights) {
  Tensor output =
      torch::linear(input, weights.transposed ? weights.weight.t() : weights.weight, weights.bias);
  for (const Adapter& adapter : weights.adapters) {
    const Tensor kept = adapter.dropout.rate > 0 ? dropout(input, adapter.dropout) : input;
    const Tensor term = torch::linear(torch::linear(kept, adapter.a) * adapter.scale, adapter.b);
    const int64_t after = output.size(-1) - adapter.first_output - term.size(-1);
    output = output + torch::constant_pad_nd(term, {adapter.first_output, after});
  }
  return output;
}

Tensor rotate(const Tensor& input, const Angles& angles) {
  const int64_t pairs = angles.cosines.size(1);
  const Tensor first = angles.is_adjacent ? input.slice(-1, 0, 2 * pairs, 2) : input.slice(-1, 0, pairs);
  const Tensor second =
      angles.is_adjacent ? input.slice(-1, 1, 2 * pairs, 2) : input.slice(-1, pairs, 2 * pairs);
  const Tensor cosine = angles.cosines.to(input.dtype());
  const Tensor sine = angles.sines.to(input.dtype());
  return torch::cat(
      {first * cosine - second * sine, second * cosine + first * sine, input.slice(-1, 2 * pairs)}, -1);
}

Heads rotate_heads(const Tensor& joined, const HeadLayout& layout, const Angles& angles) {
  const Heads heads = layout.views_of(joined);
  return {rotate(heads.queries, angles), rotate(heads.keys, angles), heads.values};
}

Tensor activate(const Tensor& input, Activation activation) {
  if (activation == Activation::kSilu) return torch::silu(input);
  if (activation == Activation::kRelu) return torch::relu(input);
  return torch::gelu(input, activation == Activation::kGelu ? "none" : "tanh");
}

Tensor activated_linear(const Tensor& inner, Activation activation, const Weights& weights) {
  const int64_t width = weights.weight.size(weights.transposed ? 0 : 1);
  if (inner.size(-1) == width) return linear(activate(inner, activation), weights);
  const auto halves = inner.chunk(2, -1);
  return linear(activate(halves[0], activation) * halves[1], weights);
}

Tensor experts(const Tensor& rows, const Tensor& ends, const ExpertWeights& weights) {
  const int64_t count = ends.numel();
  const auto of_each = [&](const Tensor& all) {
    return all.unflatten(0, {count, all.size(0) / count}).unbind();
  };
  const std::vector<Tensor> inner = of_each(weights.inner);
  const std::vector<Tensor> down = of_each(weights.down);
  std::vector<std::array<std::vector<Adapter>, 2>> adapters(count);  // of those two
  for (size_t i = 0; i < weights.adapters.size(); ++i) {
    const std::vector<Tensor> a = of_each(weights.adapters[i].a);
    const std::vector<Tensor> b = of_each(weights.adapters[i].b);
    for (int64_t expert = 0; expert < count; ++expert)
      adapters[expert][i / 2].push_back(
          {a[expert], b[expert], i == 1 ? b[expert].size(0) : 0, weights.adapters[i].scale});
  }
  const Tensor cuts = ends.slice(0, 0, -1).to(torch::kCPU, torch::kLong);
  std::vector<Tensor> own = rows.tensor_split(cuts);
  for (int64_t expert = 0; expert < count; ++expert) {
    own[expert] = activated_linear(linear(own[expert], {inner[expert], {}, false, adapters[expert][0]}),
                                   weights.activation, {down[expert], {}, false, adapters[expert][1]});
  }
  return torch::cat(own);
}

Tensor attention(const Heads& heads, const AttentionSpec& spec) {
  const auto& [queries, keys, values] = heads;
  const int64_t sharing = heads.sharing();
  const int64_t first = heads.first_query();
  if (spec.window == 0 && spec.dropout.rate == 0 && !spec.records && first == 0) {
    return torch::scaled_dot_product_attention(queries, keys, values, {}, 0.0, /*is_causal=*/true, spec.scale,
                                               /*enable_gqa=*/sharing > 1);
  }
  const int64_t length = keys.size(2);
  Tensor visible = torch::ones({length - first, length}, keys.options().dtype(torch::kBool))
                       .tril(first)
                       .triu(first + 1 - (spec.window > 0 ? spec.window : length));
  if (const Tensor& starts = spec.records.starts; spec.records)
    visible = visible &
              (torch::arange(length, starts.options()) >= starts.view({-1, 1, length, 1}).slice(2, first));
  if (spec.dropout.rate == 0) {
    return torch::scaled_dot_product_attention(queries, keys, values, visible, 0.0, /*is_causal=*/false,
                                               spec.scale, /*enable_gqa=*/sharing > 1);
  }
  const Tensor scores = torch::matmul(queries * spec.scale, keys.repeat_interleave(sharing, 1).mT());
  DropoutMask mask = spec.dropout;
  mask.offsets[2] = first;
  return torch::matmul(dropout(scores.masked_fill(~visible, -INFINITY).softmax(-1), mask),
                       values.repeat_interleave(sharing, 1));
}

Tensor head_loss(const Vocabulary& head, const Tensor& hidden, const Tensor& targets, double) {
  return head.summed_cross_entropy(head.logits(hidden), targets);
}

// Short rows in fp32 and their total in fp64: one long fp32 sum would lose the small terms.
Tensor squared_norm(const Tensor& values) {
  return at::linalg_vector_norm(values.view({-1, 64}), 2, 1).to(torch::kDouble).square().sum();
}

}  // namespace
}  // namespace plain

Operations plain_operations() {
  return {plain::linear,           plain::embedding,    plain::norm,
          plain::dropout,          plain::rotate,       plain::rotate_heads,
          plain::activated_linear, plain::experts,      plain::attention,
          plain::head_loss,        plain::squared_norm, apply_adamw};
}

}  // namespace deepscale
