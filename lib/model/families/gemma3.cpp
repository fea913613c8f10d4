#include <cmath>

#include "lib/model/families/families.h"
#include "lib/model/families/llama_trunk.h"

namespace deepscale {
namespace {

/// The layers with a window have a rotary table of their own. transformers 5 nests the fields of both.
void read_two_ropes(ConfigReader& in) {
  ModelConfig& model = in.model();
  const Fields& fields = in.fields();
  const Fields both = fields.object("rope_parameters", {"full_attention", "sliding_attention"});
  const Fields full = both.object("full_attention");
  const int64_t channels = model.attention.head_size;
  model.rope = in.rope(fields.has("rope_scaling") ? fields.object("rope_scaling") : full, channels,
                       full.positive("rope_theta", fields.positive("rope_theta", 1e6)), "rope_parameters");
  model.window_rope = in.rope(both.object("sliding_attention"), channels,
                              fields.positive("rope_local_base_freq", 1e4), "local_rope_parameters");
  in.pass_over({"rope_theta", "rope_local_base_freq"});
}

void read_gemma3(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, "Gemma3ForCausalLM",
                   {.vocabulary = 262208,
                    .hidden = 2304,
                    .intermediate = 9216,
                    .layers = 26,
                    .heads = 8,
                    .context = 131072,
                    .tied_embeddings = true,
                    .padding_token = 0,
                    .activation_key = "hidden_activation",
                    .activation = "gelu_pytorch_tanh"});
  read_grouped_attention(in, 4, 256);
  read_two_ropes(in);
  model.names.query_norm = "q_norm";
  model.names.key_norm = "k_norm";
  model.attention.bias = model.attention.output_bias = in.flag("attention_bias", false);
  model.names.attention_output_norm = "post_attention_layernorm";
  model.names.mlp_norm = "pre_feedforward_layernorm";
  model.names.mlp_output_norm = "post_feedforward_layernorm";
  model.gain_offset = 1;
  model.embedding_scale = std::sqrt(model.hidden);
  model.attention.scale = 1 / std::sqrt(in.size("query_pre_attn_scalar", 256));
  model.attention.window = in.size("sliding_window", 4096);
  const int64_t period = in.fields().integer("sliding_window_pattern", 1, 6);
  in.read_layer_types([&](int64_t layer) { return (layer + 1) % period == 0; });
  in.refuse_unbuilt("final_logit_softcapping");
  in.refuse_unbuilt("attn_logit_softcapping");
  in.refuse_unbuilt("use_bidirectional_attention", false);
  in.pass_over({"sliding_window_pattern", "_sliding_window_pattern", "cache_implementation"});
}

std::vector<Preset> gemma3_presets() {
  constexpr std::string_view kShared = R"({"bos_token_id": 2, "eos_token_id": 1})";
  constexpr std::string_view kLong = R"({
    "sliding_window": 1024, "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    "bos_token_id": 2, "eos_token_id": 1})";
  return {trunk_preset("gemma-3-1b", {1152, 6912, 26, 4, 1}, kShared,
                       R"({"vocab_size": 262144, "sliding_window": 512, "max_position_embeddings": 32768})"),
          trunk_preset("gemma-3-4b", {2560, 10240, 34, 8, 4}, kLong),
          trunk_preset("gemma-3-12b", {3840, 15360, 48, 16, 8}, kLong),
          trunk_preset("gemma-3-27b", {5376, 21504, 62, 32, 16}, kLong,
                       R"({"head_dim": 128, "query_pre_attn_scalar": 168})")};
}

}  // namespace

Family gemma3_family() { return {"gemma3_text", read_gemma3, gemma3_presets}; }

}  // namespace deepscale
