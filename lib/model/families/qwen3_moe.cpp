#include "lib/model/families/families.h"
#include "lib/model/families/llama_trunk.h"

namespace deepscale {
namespace {

void read_qwen3_moe(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(
      in, "Qwen3MoeForCausalLM",
      {.vocabulary = 151936, .hidden = 2048, .intermediate = 6144, .layers = 24, .context = 32768});
  read_grouped_attention(in, 4);
  in.read_rope(model.attention.head_size, "rope_theta", 1e4);
  read_optional_window(in, false);
  model.names.query_norm = "q_norm";
  model.names.key_norm = "k_norm";
  model.attention.bias = model.attention.output_bias = in.flag("attention_bias", false);
  model.names.mixture = "mlp";
  model.names.expert_gate = "gate_proj";
  model.names.expert_up = "up_proj";
  model.names.expert_down = "down_proj";
  const int64_t period = in.size("decoder_sparse_step", 1);
  const std::set<int64_t> listed = in.layer_list("mlp_only_layers");
  model.mixture = {.experts = in.size("num_experts", 128, "num_local_experts"),
                   .intermediate = in.size("moe_intermediate_size", 768),
                   .dense_layers = in.layers_where(
                       [&](int64_t layer) { return listed.contains(layer) || (layer + 1) % period != 0; }),
                   .normalize = in.flag("norm_topk_prob", false),
                   .loss_coefficient = in.noise("router_aux_loss_coef", 0.001)};
  read_experts_per_token(in, 8);
  in.pass_over({"output_router_logits"});
}

std::vector<Preset> qwen3_moe_presets() {
  constexpr std::string_view kShared = R"({
    "head_dim": 128, "norm_topk_prob": true, "rope_theta": 1e6, "max_position_embeddings": 40960,
    "bos_token_id": 151643, "eos_token_id": 151645})";
  return {trunk_preset("qwen3-30b-a3b", {2048, 6144, 48, 32, 4}, kShared),
          trunk_preset("qwen3-235b-a22b", {4096, 12288, 94, 64, 4}, kShared,
                       R"({"moe_intermediate_size": 1536})")};
}

}  // namespace

Family qwen3_moe_family() { return {"qwen3_moe", read_qwen3_moe, qwen3_moe_presets}; }

}  // namespace deepscale
