#include "lib/model/families/families.h"
#include "lib/model/families/llama_trunk.h"

namespace deepscale {
namespace {

void read_mixtral(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, "MixtralForCausalLM", {.intermediate = 14336, .context = 131072, .norm_eps = 1e-5});
  read_grouped_attention(in, 8);
  in.read_rope(model.attention.head_size, "rope_theta", 1e6);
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

std::vector<Preset> mixtral_presets() {
  return {{"mixtral-8x7b", Json::parse(R"({
    "max_position_embeddings": 32768, "router_aux_loss_coef": 0.02, "bos_token_id": 1, "eos_token_id": 2})")}};
}

}  // namespace

Family mixtral_family() { return {"mixtral", read_mixtral, mixtral_presets}; }

}  // namespace deepscale
