#include "deepscale/optimizer/adamw.h"

namespace deepscale {

void apply_adamw(const BlockState& state, const OptimizerSpec& spec, const Update& update) {
  const auto scalar = [&](double value) { return torch::full({}, value, state.weights.options()); };
  // The kernel divides the gradients by this. The 1e-6 is that of PyTorch's clip_grad_norm_.
  const double excess = spec.clip_norm > 0 ? (update.gradient_norm + 1e-6) / spec.clip_norm : 0;
  const auto divisor = excess > 1 ? std::optional(scalar(excess)) : std::nullopt;
  const torch::Tensor number = scalar(static_cast<double>(update.number));

  const auto apply = [&](int64_t begin, int64_t end, double weight_decay) {
    if (begin == end) return;
    const auto part = [&](const torch::Tensor& buffer) { return buffer.slice(0, begin, end); };
    at::_fused_adamw_(part(state.weights), part(state.gradients), part(state.first_moments),
                      part(state.second_moments), {}, number, update.learning_rate, spec.betas[0],
                      spec.betas[1], weight_decay, spec.eps, /*amsgrad=*/false, /*maximize=*/false, divisor);
  };
  apply(0, state.decayed, spec.weight_decay);
  apply(state.decayed, state.weights.numel(), 0);
}

}  // namespace deepscale
