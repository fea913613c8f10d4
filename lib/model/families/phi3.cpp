#include "lib/model/families/families.h"
#include "lib/model/families/llama_trunk.h"

namespace deepscale {
namespace {

void read_phi3(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, "Phi3ForCausalLM",
                   {.vocabulary = 32064,
                    .hidden = 3072,
                    .intermediate = 8192,
                    .context = 4096,
                    .norm_eps = 1e-5,
                    .padding_token = 32000,
                    .has_partial_rope = true});
  read_grouped_attention(in, 0);
  TensorNames& names = model.names;
  names.query = names.key = names.value = names.gate = "";
  names.fused_qkv = "qkv_proj";
  names.up = "mlp.gate_up_proj";
  model.has_fused_gate = true;
  const int64_t turning = in.rotary_channels("partial_rotary_factor", 1);
  in.read_long_rope(turning, in.size("original_max_position_embeddings", 4096));
  model.attention.window = in.size_or_zero("sliding_window", 0);
  model.dropout.residual = in.noise("resid_pdrop", 0);
  in.refuse_unbuilt("attention_bias", false);
  in.pass_over({"embd_pdrop"});  // which transformers never applies
  in.pass_over_own_code();
}

std::vector<Preset> phi3_presets() {
  constexpr std::string_view kPhi3 = R"({"sliding_window": 2047, "bos_token_id": 1, "eos_token_id": 32000})";
  return {trunk_preset("phi-3-mini", {3072, 8192, 32, 32, 32}, kPhi3),
          trunk_preset("phi-3-medium", {5120, 17920, 40, 40, 10}, kPhi3)};
}

}  // namespace

Family phi3_family() { return {"phi3", read_phi3, phi3_presets}; }

}  // namespace deepscale
