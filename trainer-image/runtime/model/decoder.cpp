#include "deepscale/model/decoder.h"

#include "core/format.h"
#include "deepscale/model/layers.h"

namespace deepscale {
namespace {

struct Attention {
  Linear query, key, value, output;
  Rotary rotary;
  int64_t head_size;

  torch::Tensor operator()(const torch::Tensor& input) const {
    const auto by_head = [&](const Linear& projection) {
      return projection(input).unflatten(-1, {-1, head_size}).transpose(1, 2);
    };
    const torch::Tensor queries = rotary(by_head(query));
    const torch::Tensor keys = rotary(by_head(key));
    const torch::Tensor mixed =
        torch::scaled_dot_product_attention(queries, keys, by_head(value), {}, 0.0, /*is_causal=*/true, {},
                                            /*enable_gqa=*/keys.size(1) != queries.size(1));
    return output(mixed.transpose(1, 2).flatten(2));
  }
};

struct GatedMlp {
  Linear gate, up, down;

  torch::Tensor operator()(const torch::Tensor& input) const {
    const torch::Tensor gates = torch::silu(gate(input));
    return down(gates * up(input));
  }
};

Block make_layer(LayerFactory& layers, const std::string& name, const Rotary& rotary, int64_t head_size) {
  const RmsNorm attention_norm = layers.norm(name + ".input_layernorm");
  const Attention attention{layers.linear(name + ".self_attn.q_proj"),
                            layers.linear(name + ".self_attn.k_proj"),
                            layers.linear(name + ".self_attn.v_proj"),
                            layers.linear(name + ".self_attn.o_proj"),
                            rotary,
                            head_size};
  const RmsNorm mlp_norm = layers.norm(name + ".post_attention_layernorm");
  const GatedMlp mlp{layers.linear(name + ".mlp.gate_proj"), layers.linear(name + ".mlp.up_proj"),
                     layers.linear(name + ".mlp.down_proj")};
  return layers.block([=](const torch::Tensor& input) {
    const torch::Tensor attended = input + attention(attention_norm(input));
    return attended + mlp(mlp_norm(attended));
  });
}

}  // namespace

std::vector<Block> make_decoder(const ModelConfig& config, int64_t sequence_length, torch::Device device,
                                torch::ScalarType type) {
  LayerFactory layers(config, device);
  std::vector<Block> blocks;

  const torch::Tensor embedding = layers.parameter("model.embed_tokens.weight");
  const int64_t padding = config.padding_token.value_or(-1);
  blocks.push_back(layers.block(
      [=](const torch::Tensor& tokens) { return torch::embedding(embedding, tokens, padding).to(type); }));

  const Rotary rotary(config, sequence_length, torch::device(device).dtype(type));
  for (int64_t index = 0; index < config.layers; ++index) {
    blocks.push_back(make_layer(layers, formatted("model.layers.{}", index), rotary, config.head_size));
  }

  const RmsNorm norm = layers.norm("model.norm");
  const Linear head = config.tied_embeddings ? Linear{embedding} : layers.linear("lm_head");
  blocks.push_back(layers.block([=](const torch::Tensor& hidden) { return head(norm(hidden)); }));
  return blocks;
}

}  // namespace deepscale
