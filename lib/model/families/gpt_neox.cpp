#include "lib/model/families/families.h"

namespace deepscale {
namespace {

void read_gpt_neox(ConfigReader& in) {
  ModelConfig& model = in.model();
  model.names = {.architecture = "GPTNeoXForCausalLM",
                 .base = "gpt_neox.",
                 .embedding = "gpt_neox.embed_in",
                 .layers = "gpt_neox.layers",
                 .final_norm = "gpt_neox.final_layer_norm",
                 .head = "embed_out",
                 .attention_norm = "input_layernorm",
                 .attention = "attention",
                 .fused_qkv = "query_key_value",
                 .attention_output = "dense",
                 .mlp_norm = "post_attention_layernorm",
                 .up = "mlp.dense_h_to_4h",
                 .down = "mlp.dense_4h_to_h"};
  model.vocabulary = in.size("vocab_size", 50432);
  model.hidden = model.embedding_size = in.size("hidden_size", 6144);
  model.intermediate = in.size("intermediate_size", 24576);
  model.layers = in.size("num_hidden_layers", 44);
  in.read_context(2048);
  in.read_heads("num_attention_heads", 64);
  model.attention.bias = model.attention.output_bias = in.flag("attention_bias", true);
  model.attention.fused_by_head = model.mlp_bias = true;
  in.read_rope(in.rotary_channels("rotary_pct", 0.25), "rotary_emb_base", 1e4);
  if (in.flag("use_parallel_residual", true)) model.residual = ModelConfig::Residual::kParallel;
  model.rms_norm = false;
  model.norm_eps = in.number("layer_norm_eps", 1e-5);
  model.tied_embeddings = in.flag("tie_word_embeddings", false);
  const double hidden_dropout = in.noise("hidden_dropout", 0);
  model.dropout = {hidden_dropout, in.noise("attention_dropout", 0), hidden_dropout};
  in.read_activation("hidden_act", "gelu");
  in.read_deviation("initializer_range");
  in.pass_over({"pad_token_id", "classifier_dropout", "is_decoder"});
}

std::vector<Preset> gpt_neox_presets() {
  return {
      {"gpt-neox-20b", Json::parse(R"({"hidden_act": "gelu_fast", "bos_token_id": 0, "eos_token_id": 0})")}};
}

}  // namespace

Family gpt_neox_family() { return {"gpt_neox", read_gpt_neox, gpt_neox_presets}; }

}  // namespace deepscale
