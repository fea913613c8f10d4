#include "core/model/shapes.h"

#include <algorithm>
#include <numeric>

#include "core/format.h"
#include "core/model/config.h"

namespace deepscale {

int64_t element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string describe(const Shape& shape) { return to_text(shape); }

std::optional<Box> intersect(const Box& a, const Box& b) {
  Box shared;
  for (size_t d = 0; d < a.offset.size(); ++d) {
    const int64_t begin = std::max(a.offset[d], b.offset[d]);
    const int64_t end = std::min(a.offset[d] + a.size[d], b.offset[d] + b.size[d]);
    if (end <= begin) return std::nullopt;
    shared.offset.push_back(begin);
    shared.size.push_back(end - begin);
  }
  return shared;
}

std::vector<ParameterShape> parameter_shapes(const ModelConfig& config) {
  std::vector<ParameterShape> shapes;
  const auto linear = [&](const std::string& name, int64_t inputs, int64_t outputs, bool bias) {
    shapes.push_back({name + ".weight", {outputs, inputs}});
    if (bias) shapes.push_back({name + ".bias", {outputs}});
  };
  const int64_t queries = config.heads * config.head_size;
  const int64_t keys = config.key_value_heads * config.head_size;

  shapes.push_back({"model.embed_tokens.weight", {config.vocabulary, config.hidden}});
  for (int64_t index = 0; index < config.layers; ++index) {
    const std::string layer = formatted("model.layers.{}.", index);
    shapes.push_back({layer + "input_layernorm.weight", {config.hidden}});
    linear(layer + "self_attn.q_proj", config.hidden, queries, config.attention_bias);
    linear(layer + "self_attn.k_proj", config.hidden, keys, config.attention_bias);
    linear(layer + "self_attn.v_proj", config.hidden, keys, config.attention_bias);
    linear(layer + "self_attn.o_proj", queries, config.hidden, config.attention_bias);
    shapes.push_back({layer + "post_attention_layernorm.weight", {config.hidden}});
    linear(layer + "mlp.gate_proj", config.hidden, config.intermediate, config.mlp_bias);
    linear(layer + "mlp.up_proj", config.hidden, config.intermediate, config.mlp_bias);
    linear(layer + "mlp.down_proj", config.intermediate, config.hidden, config.mlp_bias);
  }
  shapes.push_back({"model.norm.weight", {config.hidden}});
  if (!config.tied_embeddings) linear("lm_head", config.hidden, config.vocabulary, false);
  return shapes;
}

int64_t parameter_count(const ModelConfig& config) {
  int64_t count = 0;
  for (const ParameterShape& parameter : parameter_shapes(config)) count += element_count(parameter.shape);
  return count;
}

}  // namespace deepscale
