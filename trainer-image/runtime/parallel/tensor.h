#pragma once

// Tensor parallelism. Between layers each rank of a tensor group has its own positions of the sequence. A
// pair of matrices, cut by outputs and then by inputs, works on all positions and on the rank's own channels.

#include <map>

#include "lib/model/lora.h"
#include "trainer-image/runtime/ops/vocabulary.h"
#include "trainer-image/runtime/parallel/block.h"
#include "trainer-image/runtime/parallel/mesh.h"

namespace deepscale {

/// This rank's shard of a linear layer.
struct Linear {
  torch::Tensor weight;
  torch::Tensor bias;       ///< May be undefined.
  bool transposed = false;  ///< The weight is [inputs, outputs].
  Group summed_over;        ///< If it is cut by inputs, the tensor group.
  Operations operations = fused_operations();
  std::vector<Adapter> adapters;  ///< Each mask's seed stands for its place in the model.
  int position_shard = 0;         ///< If it takes only a rank's own positions, that rank.

  /// If it is cut by inputs, this takes all positions and returns the rank's own.
  torch::Tensor operator()(const torch::Tensor& input, const Pass& pass = {}) const;

  /// For callers that apply it themselves. If it is summed over a group, the bias is left to `finish`.
  Weights weights_for(const torch::Tensor& input, const Pass& pass) const;
  torch::Tensor finish(const torch::Tensor& term) const;
};

/// Splits a model by tensor and by expert: it supplies this rank's shards of the parameters, for blocks to be
/// written from. They hold no memory until an optimizer has them.
class ModelSharding {
 public:
  /// As a `part`: all parts as one tensor. They must be runs of rows, unless the tensor group is one rank.
  static constexpr int kAllParts = -1;

  /// `lora` is for the adapters among the shapes.
  ModelSharding(const std::vector<ParameterShape>& shapes, Mesh mesh, LoraSpec lora = {});

  const Mesh& mesh() const { return mesh_; }
  bool has(const std::string& name) const { return shapes_.contains(name); }
  const ParameterShape& shape(const std::string& name) const;

  /// The box of the parameter that each rank of a tensor group holds.
  std::vector<Box> shards(const std::string& name, int part = 0) const;

  /// Asking again gives the same tensor, which ties it.
  torch::Tensor parameter(const std::string& name, int part = 0);

  /// One tensor of their shards, one below the other. They must be cut alike.
  torch::Tensor stacked(const std::vector<std::string>& names, int part = 0);

  /// From NAME.weight and any bias and adapter of that name.
  Linear linear(const std::string& name, bool transposed = false, int part = 0);
  /// One product for layers that are cut by outputs and have the same input. It gives their outputs side by
  /// side.
  Linear stacked_linear(const std::vector<std::string>& names);
  /// That of the layers' adapters, which are stacked, if they have any.
  std::optional<Adapter> adapter(const std::vector<std::string>& names, int part = 0);
  Vocabulary vocabulary(const std::string& name);

  /// A block with the parameters that were asked for since the previous one.
  Block block(Block::Forward forward);

 private:
  std::map<std::string, ParameterShape> shapes_;
  Mesh mesh_;
  LoraSpec lora_;
  std::map<std::pair<std::vector<std::string>, int>, torch::Tensor> made_;
  std::vector<Parameter> asked_for_;
};

}  // namespace deepscale
