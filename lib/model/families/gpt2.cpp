#include <cmath>

#include "lib/model/families/families.h"

namespace deepscale {
namespace {

void read_gpt2(ConfigReader& in) {
  ModelConfig& model = in.model();
  model.names = {.architecture = "GPT2LMHeadModel",
                 .base = "transformer.",
                 .embedding = "transformer.wte",
                 .positions = "transformer.wpe",
                 .layers = "transformer.h",
                 .final_norm = "transformer.ln_f",
                 .head = "lm_head",
                 .attention_norm = "ln_1",
                 .attention = "attn",
                 .fused_qkv = "c_attn",
                 .attention_output = "c_proj",
                 .mlp_norm = "ln_2",
                 .up = "mlp.c_fc",
                 .down = "mlp.c_proj"};
  model.vocabulary = in.size("vocab_size", 50257);
  model.hidden = model.embedding_size = in.size("n_embd", 768, "hidden_size");
  model.intermediate = in.size("n_inner", 4 * model.hidden);
  model.layers = in.size("n_layer", 12, "num_hidden_layers");
  model.context = in.size("n_positions", 1024, "max_position_embeddings");
  in.read_heads("n_head", 12, "num_attention_heads");
  if (!in.flag("scale_attn_weights", true)) model.attention.scale = 1;
  model.attention.scale_by_layer = in.flag("scale_attn_by_inverse_layer_idx", false);
  model.attention.bias = model.attention.output_bias = model.mlp_bias = model.transposed = true;
  model.rms_norm = false;
  model.norm_eps = in.number("layer_norm_epsilon", 1e-5);
  model.tied_embeddings = in.flag("tie_word_embeddings", true);
  model.dropout = {in.noise("embd_pdrop", 0.1), in.noise("attn_pdrop", 0.1), in.noise("resid_pdrop", 0.1)};
  in.read_activation("activation_function", "gelu_new");
  in.read_deviation("initializer_range");
  model.output_deviation /= std::sqrt(2 * model.layers);
  in.refuse_unbuilt("add_cross_attention", false);
  in.pass_over({"n_ctx", "pad_token_id", "reorder_and_upcast_attn", "summary_activation",
                "summary_first_dropout", "summary_proj_to_labels", "summary_type", "summary_use_proj",
                "task_specific_params"});
}

std::vector<Preset> gpt2_presets() {
  return {{"gpt2", Json::parse(R"({"bos_token_id": 50256, "eos_token_id": 50256})")}};
}

}  // namespace

Family gpt2_family() { return {"gpt2", read_gpt2, gpt2_presets}; }

}  // namespace deepscale
