#include "lib/model/shapes.h"

#include <cmath>
#include <numeric>

#include "lib/base/format.h"
#include "lib/base/random.h"
#include "lib/model/config.h"

namespace deepscale {
namespace {

class ShapeList {
 public:
  explicit ShapeList(const ModelConfig& config) : config_(config), names_(config.names) {}

  std::vector<ParameterShape> build() {
    const int64_t hidden = config_.hidden;
    matrix(names_.embedding, {config_.vocabulary, config_.embedding_size}, {0}).zero_row =
        config_.padding_token;
    if (!names_.project_in.empty()) linear(names_.project_in, config_.embedding_size, hidden, false);
    if (!names_.positions.empty())
      matrix(names_.positions, {config_.context + config_.position_offset, hidden});
    for (layer_ = 0; layer_ < config_.layers; ++layer_) {
      prefix_ = layer_name(config_, layer_);
      norm(names_.attention_norm, hidden);
      attention(names_.attention + ".");
      norm(names_.attention_output_norm, hidden);
      norm(names_.mlp_norm, hidden);
      config_.has_experts(layer_)
          ? mixture()
          : mlp(names_.gate, names_.up, names_.down, config_.intermediate, config_.mlp_bias);
      norm(names_.mlp_output_norm, hidden);
    }
    prefix_.clear();
    norm(names_.final_norm, hidden);
    if (!names_.project_out.empty()) linear(names_.project_out, hidden, config_.embedding_size, false);
    if (!config_.tied_embeddings) matrix(names_.head, {config_.vocabulary, config_.embedding_size}, {0});
    return std::move(shapes_);
  }

 private:
  ParameterShape& add(const std::string& name, Shape shape, Cut cut = {}) {
    return shapes_.emplace_back(prefix_ + name, std::move(shape), cut, layer_, expert_);
  }

  ParameterShape& matrix(const std::string& name, Shape shape, Cut cut = {}) {
    ParameterShape& added = add(name + ".weight", std::move(shape), cut);
    added.deviation = config_.deviation;
    return added;
  }

  void norm(const std::string& name, int64_t size) {
    if (name.empty()) return;
    add(name + ".weight", {size}).mean = 1 - config_.gain_offset;
    if (!config_.rms_norm) add(name + ".bias", {size});
  }

  /// The cut's dimension is 0 for the outputs and 1 for the inputs, however the matrix is stored.
  void linear(const std::string& name, int64_t inputs, int64_t outputs, bool bias, Cut cut = {}) {
    Cut stored = cut;
    if (config_.transposed && cut.dimension >= 0) stored.dimension = 1 - cut.dimension;
    ParameterShape& weight =
        matrix(name, config_.transposed ? Shape{inputs, outputs} : Shape{outputs, inputs}, stored);
    weight.linear = config_.transposed ? ParameterShape::Layer::kTransposed : ParameterShape::Layer::kLinear;
    if (cut.dimension == 1) weight.deviation = config_.output_deviation;
    if (bias) add(name + ".bias", {outputs}, cut.dimension == 0 ? cut : Cut());
  }

  void attention(const std::string& prefix) {
    const AttentionConfig& attention = config_.attention;
    const int64_t size = attention.head_size;
    const int64_t queries = attention.heads * size;
    if (attention.key_value_rank > 0) {
      latent_projections(prefix);
    } else if (!names_.fused_qkv.empty()) {
      const int64_t sharing = attention.heads / attention.key_value_heads;
      linear(prefix + names_.fused_qkv, config_.hidden, queries + 2 * queries / sharing, attention.bias,
             attention.fused_by_head ? Cut{0, 3 * size} : Cut{0, size, 3, {sharing, 1, 1}});
    } else {
      linear(prefix + names_.query, config_.hidden, queries, attention.bias, {0, size});
      for (const std::string& name : {names_.key, names_.value}) {
        linear(prefix + name, config_.hidden, attention.key_value_heads * size, attention.bias, {0, size});
      }
    }
    if (!names_.query_norm.empty()) {
      norm(prefix + names_.query_norm, size);
      norm(prefix + names_.key_norm, size);
    }
    linear(prefix + names_.attention_output, attention.heads * attention.value_size, config_.hidden,
           attention.output_bias, {1, attention.value_size});
  }

  void latent_projections(const std::string& prefix) {
    const AttentionConfig& attention = config_.attention;
    const int64_t turning = 2 * std::ssize(config_.rope.frequencies);
    const int64_t size = attention.head_size;
    if (attention.query_rank > 0) {
      linear(prefix + "q_a_proj", config_.hidden, attention.query_rank, attention.bias);
      norm(prefix + "q_a_layernorm", attention.query_rank);
      linear(prefix + "q_b_proj", attention.query_rank, attention.heads * size, false, {0, size});
    } else {
      linear(prefix + names_.query, config_.hidden, attention.heads * size, false, {0, size});
    }
    const int64_t key_and_value = size - turning + attention.value_size;
    linear(prefix + "kv_a_proj_with_mqa", config_.hidden, attention.key_value_rank + turning, attention.bias);
    norm(prefix + "kv_a_layernorm", attention.key_value_rank);
    linear(prefix + "kv_b_proj", attention.key_value_rank, attention.heads * key_and_value, false,
           {0, key_and_value});
  }

  void mlp(const std::string& gate, const std::string& up, const std::string& down, int64_t width,
           bool bias) {
    if (!gate.empty()) linear(gate, config_.hidden, width, bias, {0});
    const int halves = config_.has_fused_gate ? 2 : 1;
    linear(up, config_.hidden, halves * width, bias, {0, 1, halves});
    linear(down, width, config_.hidden, bias, {1});
  }

  void mixture() {
    const MixtureConfig& mixture = config_.mixture;
    const auto expert = [&](const std::string& prefix, int64_t width, bool bias) {
      mlp(names_.expert_gate.empty() ? "" : prefix + names_.expert_gate, prefix + names_.expert_up,
          prefix + names_.expert_down, width, bias);
    };
    matrix(names_.mixture + ".gate", {mixture.experts, config_.hidden});
    for (expert_ = 0; expert_ < mixture.experts; ++expert_)
      expert(expert_name(config_, expert_), mixture.intermediate, false);
    expert_ = -1;
    if (mixture.shared_intermediate > 0) {
      expert(names_.mixture + ".shared_experts.", mixture.shared_intermediate, config_.mlp_bias);
    }
  }

  const ModelConfig& config_;
  const TensorNames& names_;
  std::vector<ParameterShape> shapes_;
  std::string prefix_;
  int64_t layer_ = -1;
  int64_t expert_ = -1;
};

}  // namespace

RandomWeights::RandomWeights(const ParameterShape& parameter, int64_t seed)
    : parameter_(parameter), stream_(random_stream(seed, parameter.name)) {}

float RandomWeights::at(int64_t row, int64_t column) const {
  const auto mean = static_cast<float>(parameter_.mean);
  if (parameter_.deviation == 0 || row == parameter_.zero_row) return mean;
  const int64_t position = row * parameter_.shape.back() + column;
  const double noise =
      parameter_.is_uniform
          ? std::sqrt(3) * (static_cast<double>(random_bits(stream_, position)) * 0x1p-63 - 1)
          : random_normal(stream_, position);
  return mean + static_cast<float>(parameter_.deviation * noise);
}

Box tensor_shard(const ParameterShape& parameter, int ranks, int rank, int part) {
  Box box = Box::whole(parameter.shape);
  const Cut& cut = parameter.cut;
  if (cut.dimension < 0) return box;
  const auto before = [&](int end) { return std::reduce(cut.shares.begin(), cut.shares.begin() + end); };
  const int64_t one_share = parameter.shape[cut.dimension] / before(cut.parts);
  const Range units = share_of(one_share * cut.shares.at(part) / cut.unit, ranks, rank);
  box.offset[cut.dimension] = before(part) * one_share + units.begin * cut.unit;
  box.size[cut.dimension] = units.size() * cut.unit;
  return box;
}

std::vector<ParameterShape> parameter_shapes(const ModelConfig& config) { return ShapeList(config).build(); }

int64_t parameter_count(const ModelConfig& config) {
  int64_t count = 0;
  for (const ParameterShape& parameter : parameter_shapes(config)) count += element_count(parameter.shape);
  return count;
}

std::string layer_name(const ModelConfig& config, int64_t layer) {
  return formatted("{}.{}.", config.names.layers, layer);
}

std::string expert_name(const ModelConfig& config, int64_t expert) {
  return formatted("{}.experts.{}.", config.names.mixture, expert);
}

}  // namespace deepscale
