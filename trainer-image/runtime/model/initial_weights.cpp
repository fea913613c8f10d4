#include "deepscale/model/initial_weights.h"

#include <ATen/Parallel.h>

#include <cstring>

#include "core/training/random.h"

namespace deepscale {
namespace {

torch::Tensor stored_weights(const TensorView& view) {
  const std::string& dtype = view.info.dtype;
  const auto type = dtype == "F32" ? torch::kFloat : dtype == "F16" ? torch::kHalf : torch::kBFloat16;
  torch::Tensor tensor = torch::empty(view.info.shape, type);
  std::memcpy(tensor.data_ptr(), view.data.data(), view.data.size());
  return tensor;
}

torch::Tensor random_weights(const Parameter& parameter, const ModelConfig& config, int64_t seed) {
  const auto shape = parameter.tensor.sizes();
  if (parameter.name.ends_with(".bias")) return torch::zeros(shape);
  if (shape.size() == 1) return torch::ones(shape);
  torch::Tensor tensor = torch::empty(shape);
  float* values = tensor.data_ptr<float>();
  const uint64_t stream = random_stream(seed, parameter.name);
  at::parallel_for(0, tensor.numel(), 16384, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      values[i] = static_cast<float>(config.initializer_range * random_normal(stream, i));
    }
  });
  if (config.padding_token && parameter.name == "model.embed_tokens.weight")
    tensor[*config.padding_token].zero_();
  return tensor;
}

}  // namespace

void initialize(const Parameter& parameter, const ModelSource& source, int64_t seed) {
  parameter.tensor.detach().copy_(source.weights().empty()
                                      ? random_weights(parameter, source.config(), seed)
                                      : stored_weights(source.weights().at(parameter.name)));
}

}  // namespace deepscale
