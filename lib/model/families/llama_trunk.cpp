#include "lib/model/families/llama_trunk.h"

#include <cmath>

#include "lib/base/format.h"

namespace deepscale {

void read_llama_trunk(ConfigReader& in, const char* architecture, const TrunkDefaults& defaults) {
  ModelConfig& model = in.model();
  model.names = {.architecture = architecture,
                 .base = "model.",
                 .embedding = "model.embed_tokens",
                 .layers = "model.layers",
                 .final_norm = "model.norm",
                 .head = "lm_head",
                 .attention_norm = "input_layernorm",
                 .attention = "self_attn",
                 .query = "q_proj",
                 .key = "k_proj",
                 .value = "v_proj",
                 .attention_output = "o_proj",
                 .mlp_norm = "post_attention_layernorm",
                 .gate = "mlp.gate_proj",
                 .up = "mlp.up_proj",
                 .down = "mlp.down_proj"};
  model.vocabulary = in.size("vocab_size", defaults.vocabulary);
  model.hidden = model.embedding_size = in.size("hidden_size", defaults.hidden);
  model.intermediate = in.size("intermediate_size", defaults.intermediate);
  model.layers = in.size("num_hidden_layers", defaults.layers);
  in.read_context(defaults.context);
  model.norm_eps = in.number("rms_norm_eps", defaults.norm_eps);
  model.tied_embeddings = in.flag("tie_word_embeddings", defaults.tied_embeddings);
  model.dropout.attention = in.noise("attention_dropout", 0);
  in.read_heads("num_attention_heads", defaults.heads);
  in.read_activation(defaults.activation_key, defaults.activation);
  in.read_deviation("initializer_range");
  in.read_padding_token(defaults.padding_token);
  if (defaults.has_partial_rope) return;
  in.refuse_unbuilt("partial_rotary_factor", 1);
  rope_fields(in.fields()).refuse_unbuilt("partial_rotary_factor", 1);
}

void read_grouped_attention(ConfigReader& in, int64_t key_value_heads, int64_t head_size) {
  constexpr const char* kKey = "num_key_value_heads";
  AttentionConfig& attention = in.model().attention;
  const bool is_ungrouped = key_value_heads == 0 || in.model().source.contains(kKey);  // if it is null
  attention.key_value_heads = in.size(kKey, is_ungrouped ? attention.heads : key_value_heads);
  if (attention.heads % attention.key_value_heads != 0) {
    in.fields().fail(kKey, formatted("{} does not divide num_attention_heads, which is {}",
                                     attention.key_value_heads, attention.heads));
  }
  attention.head_size = attention.value_size =
      in.size("head_dim", head_size > 0 ? head_size : attention.head_size);
  attention.scale = 1 / std::sqrt(attention.head_size);
}

void read_optional_window(ConfigReader& in, bool by_layer) {
  in.pass_over({"sliding_window", "max_window_layers", "layer_types"});
  if (!in.flag("use_sliding_window", false)) return;
  in.model().attention.window = in.size_or_zero("sliding_window", 4096);
  if (!by_layer) return;
  const int64_t first_windowed = in.size_or_zero("max_window_layers", 28);
  in.read_layer_types([&](int64_t layer) { return layer < first_windowed; });
}

void read_experts_per_token(ConfigReader& in, std::optional<int64_t> fallback) {
  MixtureConfig& mixture = in.model().mixture;
  mixture.per_token = in.size("num_experts_per_tok", fallback);
  const int64_t choices = mixture.experts / mixture.groups * mixture.groups_per_token;
  if (mixture.per_token > choices) {
    in.fields().fail("num_experts_per_tok",
                     formatted("is more than the {} experts that a token can choose from", choices));
  }
}

Preset trunk_preset(std::string_view name, const TrunkSizes& sizes, std::string_view shared,
                    std::string_view own) {
  Json config = Json::parse(shared);
  config.update(Json::parse(own));
  config["hidden_size"] = sizes.hidden;
  config["intermediate_size"] = sizes.intermediate;
  config["num_hidden_layers"] = sizes.layers;
  config["num_attention_heads"] = sizes.heads;
  config["num_key_value_heads"] = sizes.key_value_heads;
  return {name, config};
}

}  // namespace deepscale
