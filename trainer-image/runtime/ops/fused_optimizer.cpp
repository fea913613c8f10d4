#include "trainer-image/runtime/ops/fused.h"

namespace deepscale::fused {

Tensor squared_norm(const Tensor& values) {
  const Tensor sums = torch::empty({kernels::flat_rows(values.numel())}, values.options());
  launch(kernels::SumSquares{Elements{values}, Elements{sums}, values.numel()}, sums.numel(),
         values.device());
  return sums.sum(torch::kDouble);
}

void adamw(const AdamState& state, const Tensor& gradients, const Tensor& rounded, int64_t decayed,
           const OptimizerSpec& spec, const Update& update) {
  const auto unbiased = [&](double beta) { return 1 - std::pow(beta, update.number); };
  const auto apply = [&](int64_t begin, int64_t end, double decay) {
    const auto part = [&](const Tensor& buffer) { return buffer.data_ptr<float>() + begin; };
    const kernels::AdamRates rates{
        .gradient_scale = float(1 / update.gradient_divisor),
        .weight_scale = float(spec.decouples_decay ? 1 - update.learning_rate * decay : 1),
        .penalty = float(spec.decouples_decay ? 0 : decay),
        .first = float(1 - spec.betas[0]),
        .second = float(1 - spec.betas[1]),
        .step_size = float(update.learning_rate / unbiased(spec.betas[0])),
        .root_correction = float(1 / std::sqrt(unbiased(spec.betas[1]))),
        .eps = float(spec.eps)};
    const Tensor copy = rounded.defined() ? rounded.slice(0, begin, end) : Tensor();
    launch_like<kernels::AdamStep>(rounded.defined() ? rounded : gradients, kernels::flat_rows(end - begin),
                                   part(state.weights), part(gradients), part(state.first_moments),
                                   part(state.second_moments), Elements{copy}, end - begin, rates);
  };
  apply(0, decayed, spec.weight_decay);
  apply(decayed, gradients.numel(), spec.decays_vectors ? spec.weight_decay : 0);
}

}  // namespace deepscale::fused
