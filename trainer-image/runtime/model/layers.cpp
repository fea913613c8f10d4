#include "deepscale/model/layers.h"

namespace deepscale {

torch::Tensor Linear::operator()(const torch::Tensor& input) const {
  const auto type = input.scalar_type();
  return torch::linear(input, weight.to(type), bias.defined() ? bias.to(type) : bias);
}

torch::Tensor RmsNorm::operator()(const torch::Tensor& input) const {
  return torch::rms_norm(input.to(torch::kFloat), weight.sizes(), weight, eps).to(input.scalar_type());
}

Rotary::Rotary(const ModelConfig& config, int64_t positions, const torch::TensorOptions& options) {
  const torch::Tensor angles = torch::outer(torch::arange(positions, torch::kDouble),
                                            torch::tensor(rope_frequencies(config), torch::kDouble));
  cosines_ = angles.cos().to(options);
  sines_ = angles.sin().to(options);
}

torch::Tensor Rotary::operator()(const torch::Tensor& input) const {
  // Channel i pairs with channel i + half, as in Hugging Face checkpoints.
  const auto halves = input.chunk(2, -1);
  return torch::cat({halves[0] * cosines_ - halves[1] * sines_, halves[1] * cosines_ + halves[0] * sines_},
                    -1);
}

LayerFactory::LayerFactory(const ModelConfig& config, torch::Device device)
    : norm_eps_(config.norm_eps), device_(device) {
  for (const auto& [name, shape] : parameter_shapes(config)) shapes_[name] = shape;
}

torch::Tensor LayerFactory::parameter(const std::string& name) {
  made_.push_back({name, torch::empty(shapes_.at(name), torch::device(device_).requires_grad(true))});
  return made_.back().tensor;
}

Linear LayerFactory::linear(const std::string& name) {
  return {parameter(name + ".weight"),
          shapes_.contains(name + ".bias") ? parameter(name + ".bias") : torch::Tensor()};
}

RmsNorm LayerFactory::norm(const std::string& name) { return {parameter(name + ".weight"), norm_eps_}; }

Block LayerFactory::block(std::function<torch::Tensor(const torch::Tensor&)> forward) {
  return {std::move(forward), std::exchange(made_, {})};
}

torch::Tensor summed_cross_entropy(const torch::Tensor& logits, const torch::Tensor& targets) {
  return torch::cross_entropy_loss(logits.flatten(0, 1).to(torch::kFloat), targets.flatten(), {},
                                   at::Reduction::Sum);
}

}  // namespace deepscale
