#include "trainer-image/runtime/ops/fused.h"
#include "trainer-image/runtime/ops/gradient_sum.h"

namespace deepscale::fused {
namespace {

/// It returns the stream even where that is the input, so that its backward pass adds both gradients.
struct AddAndNormalize : torch::autograd::Function<AddAndNormalize> {
  static std::vector<Tensor> forward(Context* context, const Tensor& input,
                                     const std::optional<Tensor>& addend, const Tensor& weight,
                                     const std::optional<Tensor>& given_bias, const NormSpec& spec) {
    const Tensor bias = given_bias.value_or(Tensor());
    const int64_t width = weight.numel();
    const Tensor means = torch::empty({input.numel() / width}, input.options().dtype(torch::kFloat));
    const Tensor scales = torch::empty_like(means);
    const Tensor stream = addend ? torch::empty_like(input) : input;
    const Tensor output = torch::empty_like(input);
    launch_like<kernels::Normalize>(input, scales.numel(), Elements{input},
                                    Elements{addend.value_or(Tensor())}, Elements{weight}, Elements{bias},
                                    Elements{stream}, Elements{output}, Elements{means}, Elements{scales},
                                    width, spec.eps, spec.gain_offset);
    context->save_for_backward({stream, weight, bias, means, scales});
    context->saved_data["adds"] = addend.has_value();
    context->saved_data["offset"] = spec.gain_offset;
    context->set_materialize_grads(false);
    return {stream, output};
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const auto saved = context->get_saved_variables();
    const auto& [input, weight, bias, means, scales] =
        std::tie(saved[0], saved[1], saved[2], saved[3], saved[4]);
    const Tensor stream_gradient = given[0].defined() ? given[0].contiguous() : Tensor();
    const Tensor output_gradient = given[1].defined() ? given[1].contiguous() : torch::zeros_like(input);
    const int64_t tokens = scales.numel();
    // A GPU needs about a thousand rows to be busy.
    const int64_t tokens_in_row = input.is_cpu() ? 16 : std::clamp<int64_t>(tokens / 1024, 1, 64);
    const int64_t rows = (tokens + tokens_in_row - 1) / tokens_in_row;
    const Tensor weight_terms = torch::empty({rows, weight.numel()}, scales.options());
    const Tensor bias_terms = bias.defined() ? torch::empty_like(weight_terms) : Tensor();
    const Tensor gradient = torch::empty_like(input);
    launch_like<kernels::NormalizeBackward>(
        input, rows, Elements{input}, Elements{weight}, Elements{means}, Elements{scales},
        Elements{output_gradient}, Elements{stream_gradient}, Elements{gradient}, Elements{weight_terms},
        Elements{bias_terms}, tokens, tokens_in_row, weight.numel(),
        context->saved_data["offset"].toDouble());
    return {gradient,
            context->saved_data["adds"].toBool() ? gradient : Tensor(),
            weight.requires_grad() ? term_for(weight, weight_terms.sum(0)) : Tensor(),
            bias.defined() && bias.requires_grad() ? term_for(bias, bias_terms.sum(0)) : Tensor(),
            {}};
  }
};

}  // namespace

Normed norm(const Tensor& input, const Tensor& addend, const Weights& weights, const NormSpec& spec) {
  const std::vector<Tensor> both =
      AddAndNormalize::apply(input.contiguous(), if_defined(addend.defined() ? addend.contiguous() : addend),
                             weights.weight, if_defined(weights.bias), spec);
  return {both[0], both[1]};
}

}  // namespace deepscale::fused
