// The table of families, behind the readers of config.h and presets.h.

#include "lib/model/families/families.h"

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/model/presets.h"

namespace deepscale {
namespace {

std::vector<Family> all_families() {
  return {llama_family(),       mistral_family(),   mixtral_family(), qwen2_family(),
          qwen3_family(),       qwen3_moe_family(), phi3_family(),    gemma3_family(),
          deepseek_v2_family(), gpt_neox_family(),  gpt2_family(),    opt_family()};
}

ModelConfig read_config(const Json& config, const std::string& path, bool strict) {
  ConfigReader in(config, path, strict);
  const std::string type = in.fields().text("model_type");
  std::vector<std::string> known;
  for (const Family& family : all_families()) {
    known.emplace_back(family.type);
    if (family.type != type) continue;
    family.read(in);
    if (in.model().source.contains("auto_map")) in.refuse_unbuilt("auto_map");
    return in.finish();
  }
  const bool has_more_parts = in.fields().has("text_config");
  in.fields().fail("model_type",
                   formatted("{} is not built yet. The trainer knows {}{}", type, join(known, ", "),
                             has_more_parts ? ". Save this model's language model by itself" : ""));
}

}  // namespace

ModelConfig parse_model_config(const Json& config) { return read_config(config, "", false); }

ModelConfig parse_inline_model(const Json& config) {
  Json complete = config;
  complete.emplace("model_type", "llama");
  // kubectl drops nulls, so here leaving it out must mean the same as null.
  if (complete["model_type"] == "deepseek_v2") complete.emplace("q_lora_rank", nullptr);
  return read_config(complete, "spec.train.model", true);
}

std::optional<ModelConfig> find_preset(std::string_view name) {
  const auto is_named = [&](std::string_view own) {
    return !own.empty() && lower_case(own) == lower_case(name);
  };
  for (const Family& family : all_families()) {
    for (Preset& preset : family.presets()) {
      if (!is_named(preset.name) && !is_named(preset.size)) continue;
      preset.config["model_type"] = family.type;
      return parse_inline_model(preset.config);
    }
  }
  return std::nullopt;
}

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const Family& family : all_families()) {
    for (const Preset& preset : family.presets()) names.emplace_back(preset.name);
  }
  return names;
}

}  // namespace deepscale
