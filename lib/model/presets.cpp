#include "lib/model/presets.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "lib/base/text.h"

namespace deepscale {
namespace {

struct Preset {
  std::string_view name;
  std::string_view size;  ///< A second name, if any.
  int vocabulary, hidden, intermediate, layers, heads, key_value_heads, context;
  double rope_theta;
  double llama3_factor;  ///< 0 for plain rotary embeddings.
  bool tied;
};

// The first two are llama-shaped models of the usual small sizes; the rest are Meta's.
constexpr std::array kPresets = {
    Preset{"llama-125m", "125M", 32000, 768, 2560, 12, 12, 12, 2048, 1e4, 0, true},
    Preset{"llama-350m", "350M", 32000, 1024, 2816, 24, 16, 16, 2048, 1e4, 0, true},
    Preset{"llama-3.2-1b", "1B", 128256, 2048, 8192, 16, 32, 8, 131072, 5e5, 32, true},
    Preset{"llama-3.2-3b", "3B", 128256, 3072, 8192, 28, 24, 8, 131072, 5e5, 32, true},
    Preset{"llama-2-7b", "7B", 32000, 4096, 11008, 32, 32, 32, 4096, 1e4, 0, false},
    Preset{"llama-3-8b", "8B", 128256, 4096, 14336, 32, 32, 8, 8192, 5e5, 0, false},
    Preset{"llama-3.1-8b", "", 128256, 4096, 14336, 32, 32, 8, 131072, 5e5, 8, false},
    Preset{"llama-2-13b", "13B", 32000, 5120, 13824, 40, 40, 40, 4096, 1e4, 0, false},
    Preset{"llama-3-70b", "70B", 128256, 8192, 28672, 80, 64, 8, 8192, 5e5, 0, false},
    Preset{"llama-3.1-70b", "", 128256, 8192, 28672, 80, 64, 8, 131072, 5e5, 8, false},
    Preset{"llama-3.1-405b", "405B", 128256, 16384, 53248, 126, 128, 8, 131072, 5e5, 8, false},
};

struct PublishedModel {
  std::string_view name;
  std::string_view config;  ///< Its special tokens, and where else it differs from its family's defaults.
};

constexpr std::string_view kDeepseekV2Lite = R"({
  "model_type": "deepseek_v2", "vocab_size": 102400, "hidden_size": 2048, "intermediate_size": 10944,
  "num_hidden_layers": 27, "num_attention_heads": 16, "max_position_embeddings": 163840,
  "moe_intermediate_size": 1408, "num_experts_per_tok": 6, "first_k_dense_replace": 1,
  "bos_token_id": 100000, "eos_token_id": 100001,
  "rope_scaling": {"type": "yarn", "factor": 40, "original_max_position_embeddings": 4096,
                   "mscale": 0.707, "mscale_all_dim": 0.707}})";

constexpr std::array kOtherFamilies = {
    PublishedModel{"gpt2", R"({"model_type": "gpt2", "bos_token_id": 50256, "eos_token_id": 50256})"},
    PublishedModel{"opt-350m", R"({
      "model_type": "opt", "hidden_size": 1024, "ffn_dim": 4096, "num_hidden_layers": 24,
      "num_attention_heads": 16, "word_embed_proj_dim": 512, "do_layer_norm_before": false,
      "bos_token_id": 2, "eos_token_id": 2})"},
    PublishedModel{"mixtral-8x7b", R"({
      "model_type": "mixtral", "max_position_embeddings": 32768, "router_aux_loss_coef": 0.02,
      "bos_token_id": 1, "eos_token_id": 2})"},
    PublishedModel{"deepseek-v2-lite", kDeepseekV2Lite},
    PublishedModel{"deepseek-coder-v2-lite", kDeepseekV2Lite},
};

bool same_name(std::string_view a, std::string_view b) { return lower_case(a) == lower_case(b); }

ModelConfig to_config(const Preset& preset) {
  Json config = {{"vocab_size", preset.vocabulary},           {"hidden_size", preset.hidden},
                 {"intermediate_size", preset.intermediate},  {"num_hidden_layers", preset.layers},
                 {"num_attention_heads", preset.heads},       {"num_key_value_heads", preset.key_value_heads},
                 {"max_position_embeddings", preset.context}, {"rms_norm_eps", 1e-5},
                 {"rope_theta", preset.rope_theta},           {"tie_word_embeddings", preset.tied}};
  const bool is_llama3 = preset.vocabulary == 128256;
  config["bos_token_id"] = is_llama3 ? 128000 : 1;
  config["eos_token_id"] = is_llama3 ? 128001 : 2;
  if (preset.llama3_factor > 0) {
    config["rope_scaling"] = {{"rope_type", "llama3"},
                              {"factor", preset.llama3_factor},
                              {"low_freq_factor", 1.0},
                              {"high_freq_factor", 4.0},
                              {"original_max_position_embeddings", 8192}};
  }
  return parse_inline_model(config);
}

}  // namespace

std::optional<ModelConfig> find_preset(std::string_view name) {
  for (const Preset& preset : kPresets) {
    if (same_name(name, preset.name) || (!name.empty() && same_name(name, preset.size))) {
      return to_config(preset);
    }
  }
  for (const PublishedModel& model : kOtherFamilies) {
    if (same_name(name, model.name)) return parse_inline_model(Json::parse(model.config));
  }
  return std::nullopt;
}

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  names.reserve(kPresets.size() + kOtherFamilies.size());
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  for (const PublishedModel& model : kOtherFamilies) names.emplace_back(model.name);
  return names;
}

}  // namespace deepscale
