#include "lib/model/families/families.h"
#include "lib/model/families/llama_trunk.h"

namespace deepscale {
namespace {

void read_qwen2(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, "Qwen2ForCausalLM", {.vocabulary = 151936, .intermediate = 22016, .context = 32768});
  read_grouped_attention(in, 32);
  in.read_rope(model.attention.head_size, "rope_theta", 1e4);
  read_optional_window(in, true);
  model.attention.bias = true;
}

std::vector<Preset> qwen2_presets() {
  constexpr std::string_view kShared =
      R"({"rope_theta": 1e6, "bos_token_id": 151643, "eos_token_id": 151643})";
  constexpr std::string_view kSmall = R"({"tie_word_embeddings": true})";
  constexpr std::string_view kLarge = R"({"vocab_size": 152064})";
  return {trunk_preset("qwen2.5-0.5b", {896, 4864, 24, 14, 2}, kShared, kSmall),
          trunk_preset("qwen2.5-1.5b", {1536, 8960, 28, 12, 2}, kShared, kSmall),
          trunk_preset("qwen2.5-3b", {2048, 11008, 36, 16, 2}, kShared, kSmall),
          trunk_preset("qwen2.5-7b", {3584, 18944, 28, 28, 4}, kShared, kLarge),
          trunk_preset("qwen2.5-14b", {5120, 13824, 48, 40, 8}, kShared, kLarge),
          trunk_preset("qwen2.5-32b", {5120, 27648, 64, 40, 8}, kShared, kLarge),
          trunk_preset("qwen2.5-72b", {8192, 29568, 80, 64, 8}, kShared, kLarge)};
}

}  // namespace

Family qwen2_family() { return {"qwen2", read_qwen2, qwen2_presets}; }

}  // namespace deepscale
