#include "lib/model/families/families.h"
#include "lib/model/families/llama_trunk.h"

namespace deepscale {
namespace {

void read_llama(ConfigReader& in) {
  ModelConfig& model = in.model();
  read_llama_trunk(in, "LlamaForCausalLM", {});
  read_grouped_attention(in, 0);
  in.read_rope(model.attention.head_size, "rope_theta", 1e4);
  model.attention.bias = model.attention.output_bias = in.flag("attention_bias", false);
  model.mlp_bias = in.flag("mlp_bias", false);
  in.refuse_unbuilt("rope_interleaved", false);
  in.pass_over({"is_llama_config", "transformers.js_config"});
}

struct LlamaSizes {
  std::string_view name;
  std::string_view size;
  int vocabulary;
  TrunkSizes trunk;
  int context;
  double llama3_factor;  ///< 0 for plain rotary embeddings.
  bool tied;
};

// The first two are llama-shaped models of the usual small sizes; the rest are Meta's.
constexpr LlamaSizes kLlamas[] = {
    {"llama-125m", "125M", 32000, {768, 2560, 12, 12, 12}, 2048, 0, true},
    {"llama-350m", "350M", 32000, {1024, 2816, 24, 16, 16}, 2048, 0, true},
    {"llama-3.2-1b", "1B", 128256, {2048, 8192, 16, 32, 8}, 131072, 32, true},
    {"llama-3.2-3b", "3B", 128256, {3072, 8192, 28, 24, 8}, 131072, 32, true},
    {"llama-2-7b", "7B", 32000, {4096, 11008, 32, 32, 32}, 4096, 0, false},
    {"llama-3-8b", "8B", 128256, {4096, 14336, 32, 32, 8}, 8192, 0, false},
    {"llama-3.1-8b", "", 128256, {4096, 14336, 32, 32, 8}, 131072, 8, false},
    {"llama-2-13b", "13B", 32000, {5120, 13824, 40, 40, 40}, 4096, 0, false},
    {"llama-3-70b", "70B", 128256, {8192, 28672, 80, 64, 8}, 8192, 0, false},
    {"llama-3.1-70b", "", 128256, {8192, 28672, 80, 64, 8}, 131072, 8, false},
    {"llama-3.1-405b", "405B", 128256, {16384, 53248, 126, 128, 8}, 131072, 8, false},
};

std::vector<Preset> llama_presets() {
  constexpr std::string_view kSecond = R"({"rope_theta": 1e4, "bos_token_id": 1, "eos_token_id": 2})";
  constexpr std::string_view kThird =
      R"({"rope_theta": 5e5, "bos_token_id": 128000, "eos_token_id": 128001})";
  std::vector<Preset> presets;
  for (const LlamaSizes& each : kLlamas) {
    Preset& preset = presets.emplace_back(trunk_preset(each.name, each.trunk, R"({"rms_norm_eps": 1e-5})",
                                                       each.vocabulary == 128256 ? kThird : kSecond));
    preset.size = each.size;
    preset.config["vocab_size"] = each.vocabulary;
    preset.config["max_position_embeddings"] = each.context;
    preset.config["tie_word_embeddings"] = each.tied;
    if (each.llama3_factor == 0) continue;
    preset.config["rope_scaling"] = {{"rope_type", "llama3"},
                                     {"factor", each.llama3_factor},
                                     {"low_freq_factor", 1.0},
                                     {"high_freq_factor", 4.0},
                                     {"original_max_position_embeddings", 8192}};
  }
  return presets;
}

}  // namespace

Family llama_family() { return {"llama", read_llama, llama_presets}; }

}  // namespace deepscale
