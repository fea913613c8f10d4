#include "lib/model/families/families.h"
#include "lib/model/families/llama_trunk.h"

namespace deepscale {
namespace {

void read_qwen3(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, "Qwen3ForCausalLM", {.vocabulary = 151936, .intermediate = 22016, .context = 32768});
  read_grouped_attention(in, 32, 128);
  in.read_rope(model.attention.head_size, "rope_theta", 1e4);
  read_optional_window(in, true);
  model.names.query_norm = "q_norm";
  model.names.key_norm = "k_norm";
  model.attention.bias = model.attention.output_bias = in.flag("attention_bias", false);
}

std::vector<Preset> qwen3_presets() {
  constexpr std::string_view kShared = R"({
    "rope_theta": 1e6, "max_position_embeddings": 40960, "bos_token_id": 151643, "eos_token_id": 151645})";
  constexpr std::string_view kSmall = R"({"tie_word_embeddings": true})";
  return {trunk_preset("qwen3-0.6b", {1024, 3072, 28, 16, 8}, kShared, kSmall),
          trunk_preset("qwen3-1.7b", {2048, 6144, 28, 16, 8}, kShared, kSmall),
          trunk_preset("qwen3-4b", {2560, 9728, 36, 32, 8}, kShared, kSmall),
          trunk_preset("qwen3-8b", {4096, 12288, 36, 32, 8}, kShared),
          trunk_preset("qwen3-14b", {5120, 17408, 40, 40, 8}, kShared),
          trunk_preset("qwen3-32b", {5120, 25600, 64, 64, 8}, kShared)};
}

}  // namespace

Family qwen3_family() { return {"qwen3", read_qwen3, qwen3_presets}; }

}  // namespace deepscale
