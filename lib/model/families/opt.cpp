#include "lib/model/families/families.h"

namespace deepscale {
namespace {

void read_opt(ConfigReader& in) {
  ModelConfig& model = in.model();
  model.names = {.architecture = "OPTForCausalLM",
                 .base = "model.",
                 .embedding = "model.decoder.embed_tokens",
                 .positions = "model.decoder.embed_positions",
                 .layers = "model.decoder.layers",
                 .head = "lm_head",
                 .attention_norm = "self_attn_layer_norm",
                 .attention = "self_attn",
                 .query = "q_proj",
                 .key = "k_proj",
                 .value = "v_proj",
                 .attention_output = "out_proj",
                 .mlp_norm = "final_layer_norm",
                 .up = "fc1",
                 .down = "fc2"};
  model.vocabulary = in.size("vocab_size", 50272);
  model.hidden = in.size("hidden_size", 768);
  model.embedding_size = in.size("word_embed_proj_dim", model.hidden);
  if (model.embedding_size != model.hidden) {
    model.names.project_in = "model.decoder.project_in";
    model.names.project_out = "model.decoder.project_out";
  }
  model.intermediate = in.size("ffn_dim", 3072);
  model.layers = in.size("num_hidden_layers", 12);
  model.context = in.size("max_position_embeddings", 2048);
  model.position_offset = 2;
  in.read_heads("num_attention_heads", 12);
  model.attention.bias = model.attention.output_bias = model.mlp_bias = in.flag("enable_bias", true);
  const bool norm_first = in.flag("do_layer_norm_before", true);
  if (!norm_first) model.residual = ModelConfig::Residual::kPostNorm;
  if (!in.flag("_remove_final_layer_norm", false) && norm_first)
    model.names.final_norm = "model.decoder.final_layer_norm";
  model.rms_norm = false;
  model.norm_eps = 1e-5;
  model.tied_embeddings = in.flag("tie_word_embeddings", true);
  model.dropout = {0, in.noise("attention_dropout", 0), in.noise("dropout", 0.1)};
  in.read_activation("activation_function", "relu");
  in.read_deviation("init_std");
  in.read_padding_token(1);
  in.refuse_unbuilt("layerdrop", 0);
  in.refuse_unbuilt("layer_norm_elementwise_affine", true);
  in.pass_over({"activation_dropout", "prefix"});
}

std::vector<Preset> opt_presets() {
  return {{"opt-350m", Json::parse(R"({
    "hidden_size": 1024, "ffn_dim": 4096, "num_hidden_layers": 24, "num_attention_heads": 16,
    "word_embed_proj_dim": 512, "do_layer_norm_before": false, "bos_token_id": 2, "eos_token_id": 2})")}};
}

}  // namespace

Family opt_family() { return {"opt", read_opt, opt_presets}; }

}  // namespace deepscale
