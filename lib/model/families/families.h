#pragma once

// A family's file is its whole description. It reads the family's config.json as settings of the one decoder,
// from which the shapes, the checkpoint's names, the arithmetic and the costs follow.

#include <string_view>
#include <vector>

#include "lib/model/config_reader.h"

namespace deepscale {

/// A published model's sizes.
struct Preset {
  std::string_view name;
  Json config;            ///< Its special tokens, and where else it differs from its family's defaults.
  std::string_view size;  ///< A second name, if any.
};

struct Family {
  std::string_view type;  ///< The config's `model_type`.
  void (*read)(ConfigReader&);
  std::vector<Preset> (*presets)();
};

Family deepseek_v2_family();
Family gemma3_family();
Family gpt2_family();
Family gpt_neox_family();
Family llama_family();
Family mistral_family();
Family mixtral_family();
Family opt_family();
Family phi3_family();
Family qwen2_family();
Family qwen3_family();
Family qwen3_moe_family();

}  // namespace deepscale
