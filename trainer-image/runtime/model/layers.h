#pragma once

// Layers keep their parameters in fp32 and compute in the type of their input.

#include <map>

#include "core/model/config.h"
#include "core/model/shapes.h"
#include "deepscale/model/block.h"

namespace deepscale {

struct Linear {
  torch::Tensor weight;
  torch::Tensor bias;  ///< May be undefined.

  torch::Tensor operator()(const torch::Tensor& input) const;
};

struct RmsNorm {
  torch::Tensor weight;
  double eps;

  torch::Tensor operator()(const torch::Tensor& input) const;
};

/// Rotary position embedding for inputs of shape [batch, heads, positions, head size].
class Rotary {
 public:
  Rotary(const ModelConfig& config, int64_t positions, const torch::TensorOptions& options);

  torch::Tensor operator()(const torch::Tensor& input) const;

 private:
  torch::Tensor cosines_;
  torch::Tensor sines_;
};

/// Makes layers with uninitialised parameters, in the shapes that core gives their names.
class LayerFactory {
 public:
  LayerFactory(const ModelConfig& config, torch::Device device);

  torch::Tensor parameter(const std::string& name);
  Linear linear(const std::string& name);
  RmsNorm norm(const std::string& name);

  /// A block that owns the parameters made since the previous block.
  Block block(std::function<torch::Tensor(const torch::Tensor&)> forward);

 private:
  std::map<std::string, Shape> shapes_;
  double norm_eps_;
  torch::Device device_;
  std::vector<Parameter> made_;
};

/// The sum of the cross-entropies of `logits` [batch, positions, vocabulary], computed in fp32.
torch::Tensor summed_cross_entropy(const torch::Tensor& logits, const torch::Tensor& targets);

}  // namespace deepscale
