#include "lib/model/families/families.h"
#include "lib/model/families/llama_trunk.h"

namespace deepscale {
namespace {

void read_mistral(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, "MistralForCausalLM", {.intermediate = 14336, .context = 131072});
  read_grouped_attention(in, 8);
  in.read_rope(model.attention.head_size, "rope_theta", 1e4);
  model.attention.window = in.size_or_zero("sliding_window", 4096);
  in.refuse_unbuilt("layer_types");
}

std::vector<Preset> mistral_presets() {
  constexpr std::string_view kShared = R"({
    "rms_norm_eps": 1e-5, "rope_theta": 1e6, "sliding_window": null, "bos_token_id": 1, "eos_token_id": 2})";
  return {trunk_preset("mistral-7b", {4096, 14336, 32, 32, 8}, kShared,
                       R"({"vocab_size": 32768, "max_position_embeddings": 32768})"),
          trunk_preset("mistral-nemo-12b", {5120, 14336, 40, 32, 8}, kShared,
                       R"({"vocab_size": 131072, "head_dim": 128})")};
}

}  // namespace

Family mistral_family() { return {"mistral", read_mistral, mistral_presets}; }

}  // namespace deepscale
