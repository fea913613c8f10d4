#include <cmath>

#include "lib/model/families/families.h"
#include "lib/model/families/llama_trunk.h"

namespace deepscale {
namespace {

void read_latent_attention(ConfigReader& in) {
  ModelConfig& model = in.model();
  AttentionConfig& attention = model.attention;
  const int64_t turning = in.size("qk_rope_head_dim", 64);
  attention.head_size = in.size("qk_nope_head_dim", 128) + turning;
  attention.value_size = in.size("v_head_dim", 128);
  attention.key_value_rank = in.size("kv_lora_rank", 512);
  attention.query_rank = in.size_or_zero("q_lora_rank", 1536);
  attention.bias = attention.output_bias = in.flag("attention_bias", false);
  in.read_rope(turning, "rope_theta", 1e4);
  model.rope.adjacent_pairs = true;
  attention.scale = model.rope.softmax_scale / std::sqrt(attention.head_size);
  in.refuse_unbuilt("num_key_value_heads", attention.heads);
  in.pass_over({"head_dim"});
}

void read_deepseek_v2(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, "DeepseekV2ForCausalLM", {});
  read_latent_attention(in);
  model.names.mixture = "mlp";
  model.names.expert_gate = "gate_proj";
  model.names.expert_up = "up_proj";
  model.names.expert_down = "down_proj";
  model.mlp_bias = in.flag("mlp_bias", false);

  MixtureConfig& mixture = model.mixture;
  mixture.experts = in.size("n_routed_experts", 64);
  mixture.intermediate = in.size("moe_intermediate_size", 1407);
  mixture.shared_intermediate = mixture.intermediate * in.size_or_zero("n_shared_experts", 2);
  const int64_t first_mixture = in.size_or_zero("first_k_dense_replace", 0);
  mixture.dense_layers = in.layers_where([&](int64_t layer) { return layer < first_mixture; });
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
  in.pass_over({"n_group", "topk_group", "ep_size"});
  in.pass_over_own_code();
}

std::vector<Preset> deepseek_v2_presets() {
  const Json lite = Json::parse(R"({
    "vocab_size": 102400, "hidden_size": 2048, "intermediate_size": 10944,
    "num_hidden_layers": 27, "num_attention_heads": 16, "max_position_embeddings": 163840,
    "moe_intermediate_size": 1408, "num_experts_per_tok": 6, "first_k_dense_replace": 1,
    "bos_token_id": 100000, "eos_token_id": 100001,
    "rope_scaling": {"type": "yarn", "factor": 40, "original_max_position_embeddings": 4096,
                     "mscale": 0.707, "mscale_all_dim": 0.707}})");
  return {{"deepseek-v2-lite", lite}, {"deepseek-coder-v2-lite", lite}};
}

}  // namespace

Family deepseek_v2_family() { return {"deepseek_v2", read_deepseek_v2, deepseek_v2_presets}; }

}  // namespace deepscale
