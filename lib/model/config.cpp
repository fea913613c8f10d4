// Each family's config.json, as settings of the one decoder.

#include "lib/model/config.h"

#include <cmath>

#include "lib/base/format.h"
#include "lib/model/config_reader.h"

namespace deepscale {
namespace {

/// What llama shares with its descendants.
void read_llama_trunk(ConfigReader& in, int64_t intermediate, int64_t context, double norm_eps) {
  ModelConfig& model = in.model();
  model.names = {.base = "model.",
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
  model.vocabulary = in.size("vocab_size", 32000);
  model.hidden = model.embedding_size = in.size("hidden_size", 4096);
  model.intermediate = in.size("intermediate_size", intermediate);
  model.layers = in.size("num_hidden_layers", 32);
  in.read_context(context);
  model.norm_eps = in.number("rms_norm_eps", norm_eps);
  model.tied_embeddings = in.flag("tie_word_embeddings", false);
  model.dropout.attention = in.noise("attention_dropout", 0);
  in.read_heads("num_attention_heads", 32);
  in.read_activation("hidden_act", "silu");
  in.read_deviation("initializer_range");
  in.read_padding_token({});
  in.refuse_unbuilt("partial_rotary_factor", 1);
  rope_fields(in.fields()).refuse_unbuilt("partial_rotary_factor", 1);
}

void read_grouped_attention(ConfigReader& in, int64_t key_value_heads, double theta) {
  AttentionConfig& attention = in.model().attention;
  attention.key_value_heads = in.size("num_key_value_heads", key_value_heads);
  if (attention.heads % attention.key_value_heads != 0) {
    in.fields().fail("num_key_value_heads", formatted("{} does not divide num_attention_heads, which is {}",
                                                      attention.key_value_heads, attention.heads));
  }
  attention.head_size = attention.value_size = in.size("head_dim", attention.head_size);
  attention.scale = 1 / std::sqrt(attention.head_size);
  in.read_rope(attention.head_size, "rope_theta", theta);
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

void read_llama(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, 11008, 2048, 1e-6);
  read_grouped_attention(in, model.attention.heads, 1e4);
  model.names.architecture = "LlamaForCausalLM";
  model.attention.bias = in.flag("attention_bias", false);
  model.mlp_bias = in.flag("mlp_bias", false);
  in.refuse_unbuilt("rope_interleaved", false);
  in.pass_over({"is_llama_config", "transformers.js_config"});
}

void read_mixtral(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, 14336, 131072, 1e-5);
  read_grouped_attention(in, model.source.contains("num_key_value_heads") ? model.attention.heads : 8, 1e6);
  model.names.architecture = "MixtralForCausalLM";
  model.names.mixture = "block_sparse_moe";
  model.names.expert_gate = "w1";
  model.names.expert_up = "w3";
  model.names.expert_down = "w2";
  model.attention.window = in.size_or_zero("sliding_window", 0);
  model.mixture = {.experts = in.size("num_local_experts", 8, "num_experts"),
                   .intermediate = model.intermediate,
                   .normalize = true,
                   .loss_coefficient = in.noise("router_aux_loss_coef", 0.001)};
  read_experts_per_token(in, 2);
  in.refuse_unbuilt("router_jitter_noise", 0);
  in.pass_over({"output_router_logits"});
}

void read_latent_attention(ConfigReader& in) {
  ModelConfig& model = in.model();
  AttentionConfig& attention = model.attention;
  const int64_t turning = in.size("qk_rope_head_dim", 64);
  attention.head_size = in.size("qk_nope_head_dim", 128) + turning;
  attention.value_size = in.size("v_head_dim", 128);
  attention.key_value_rank = in.size("kv_lora_rank", 512);
  attention.query_rank = in.size_or_zero("q_lora_rank", 1536);
  attention.bias = in.flag("attention_bias", false);
  in.read_rope(turning, "rope_theta", 1e4);
  model.rope.adjacent_pairs = true;
  attention.scale = model.rope.softmax_scale / std::sqrt(attention.head_size);
  in.refuse_unbuilt("num_key_value_heads", attention.heads);
  in.pass_over({"head_dim"});
}

void read_deepseek_v2(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, 11008, 2048, 1e-6);
  read_latent_attention(in);
  model.names.architecture = "DeepseekV2ForCausalLM";
  model.names.mixture = "mlp";
  model.names.expert_gate = "gate_proj";
  model.names.expert_up = "up_proj";
  model.names.expert_down = "down_proj";
  model.mlp_bias = in.flag("mlp_bias", false);

  MixtureConfig& mixture = model.mixture;
  mixture.experts = in.size("n_routed_experts", 64);
  mixture.intermediate = in.size("moe_intermediate_size", 1407);
  mixture.shared_intermediate = mixture.intermediate * in.size_or_zero("n_shared_experts", 2);
  mixture.dense_layers = in.size_or_zero("first_k_dense_replace", 0);
  mixture.output_scale = in.number("routed_scaling_factor", 1);
  if (in.choice("topk_method", {"greedy", "group_limited_greedy"}) != "greedy") {
    mixture.groups = in.size("n_group", {});
    mixture.groups_per_token = in.size("topk_group", {});
    if (mixture.experts % mixture.groups != 0 || mixture.groups_per_token > mixture.groups) {
      in.fields().fail("n_group", "must divide n_routed_experts, and be at least topk_group");
    }
  }
  read_experts_per_token(in, {});
  mixture.loss_coefficient = in.noise("aux_loss_alpha", 0.001) / mixture.per_token;
  in.refuse_unbuilt("moe_layer_freq", 1);
  in.refuse_unbuilt("norm_topk_prob", false);
  in.refuse_unbuilt("scoring_func", "softmax");
  in.refuse_unbuilt("seq_aux", true);
  // DeepSeek's own folders name code of their own, which computes the same as transformers'.
  in.pass_over({"n_group", "topk_group", "ep_size", "auto_map"});
  model.source.erase("auto_map");
}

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
  model.attention.bias = model.mlp_bias = model.transposed = true;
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
  model.attention.bias = in.flag("attention_bias", true);
  model.attention.fused_by_head = model.mlp_bias = true;
  const double turning =
      rope_fields(in.fields())
          .non_negative("partial_rotary_factor", in.fields().non_negative("rotary_pct", 0.25));
  if (turning > 1) in.fields().fail("rotary_pct", "must be at most 1");
  in.refuse_unbuilt("partial_rotary_factor", turning);
  model.structure["rotary_pct"] = turning;
  in.read_rope(static_cast<int64_t>(model.attention.head_size * turning), "rotary_emb_base", 1e4);
  if (in.flag("use_parallel_residual", true)) model.residual = ModelConfig::Residual::kParallel;
  model.rms_norm = false;
  model.norm_eps = in.number("layer_norm_eps", 1e-5);
  model.tied_embeddings = in.flag("tie_word_embeddings", false);
  const double hidden_dropout = in.noise("hidden_dropout", 0);
  model.dropout = {hidden_dropout, in.noise("attention_dropout", 0), hidden_dropout};
  in.read_activation("hidden_act", "gelu");
  in.read_deviation("initializer_range");
  in.pass_over({"rotary_pct", "pad_token_id", "classifier_dropout", "is_decoder"});
}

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
  model.attention.bias = model.mlp_bias = in.flag("enable_bias", true);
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

ModelConfig read_config(const Json& config, const std::string& path, bool strict) {
  constexpr std::pair<std::string_view, void (*)(ConfigReader&)> kFamilies[] = {
      {"llama", read_llama},       {"mixtral", read_mixtral}, {"deepseek_v2", read_deepseek_v2},
      {"gpt_neox", read_gpt_neox}, {"gpt2", read_gpt2},       {"opt", read_opt}};
  ConfigReader in(config, path, strict);
  const std::string type = in.fields().text("model_type");
  for (const auto& [family, read] : kFamilies) {
    if (family != type) continue;
    read(in);
    if (in.model().source.contains("auto_map")) in.refuse_unbuilt("auto_map");
    return in.finish();
  }
  in.fields().fail(
      "model_type",
      type + " is not built yet. The trainer knows llama, mixtral, deepseek_v2, gpt_neox, gpt2 and opt");
}

}  // namespace

ModelConfig parse_model_config(const Json& config) { return read_config(config, "", false); }

ModelConfig parse_inline_model(const Json& config) {
  Json complete = config;
  complete.emplace("model_type", "llama");
  // kubectl drops nulls, so here leaving it out must mean the same as null.
  if (complete["model_type"] == "deepseek_v2") complete.emplace("q_lora_rank", nullptr);
  return read_config(complete, "spec.train.model", true);
}

}  // namespace deepscale
