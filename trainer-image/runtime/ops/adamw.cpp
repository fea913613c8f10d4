#include "trainer-image/runtime/ops/adamw.h"

namespace deepscale {

double gradient_divisor(const OptimizerSpec& spec, double norm, double loss_scale) {
  // The 1e-6 is that of PyTorch's clip_grad_norm_.
  return loss_scale * std::max(1.0, spec.clip_norm > 0 ? (norm + 1e-6) / spec.clip_norm : 0);
}

void apply_adamw(const AdamState& state, const torch::Tensor& gradients, const torch::Tensor& rounded,
                 int64_t decayed, const OptimizerSpec& spec, const Update& update) {
  const auto scalar = [&](double value) { return torch::full({}, value, state.weights.options()); };
  const auto divisor =
      update.gradient_divisor != 1 ? std::optional(scalar(update.gradient_divisor)) : std::nullopt;
  const torch::Tensor number = scalar(static_cast<double>(update.number));
  const auto apply = [&](int64_t begin, int64_t end, double weight_decay) {
    if (begin == end) return;
    const auto part = [&](const torch::Tensor& buffer) { return buffer.slice(0, begin, end); };
    const auto run = [&](const auto& kernel) {
      kernel(part(state.weights), part(gradients), part(state.first_moments), part(state.second_moments),
             at::TensorList{}, number, update.learning_rate, spec.betas[0], spec.betas[1], weight_decay,
             spec.eps,
             /*amsgrad=*/false, /*maximize=*/false, divisor);
    };
    if (spec.decouples_decay) {
      run([](const auto&... arguments) { at::_fused_adamw_(arguments...); });
    } else {
      run([](const auto&... arguments) { at::_fused_adam_(arguments...); });
    }
  };
  apply(0, decayed, spec.weight_decay);
  apply(decayed, state.weights.numel(), spec.decays_vectors ? spec.weight_decay : 0);
  if (rounded.defined()) rounded.copy_(state.weights);
}

}  // namespace deepscale
