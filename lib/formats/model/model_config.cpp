#include "lib/formats/model/model_config.h"

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/hjson.h"
#include "lib/base/text.h"
#include "lib/base/url.h"
#include "lib/formats/output/best.h"
#include "lib/formats/output/checkpoint.h"
#include "lib/model/presets.h"
#include "lib/storage/anywhere.h"
#include "lib/storage/file.h"

namespace deepscale {
namespace {

Json config_of_checkpoint(const fs::path& folder) {
  const fs::path checkpoint = result_checkpoint(folder);
  if (checkpoint.empty()) {
    throw InputError(
        formatted("train.model: {} has no config.json. Name a folder that save_pretrained wrote, a "
                  "checkpoint, or an output folder that has one",
                  folder.string()));
  }
  try {
    const CheckpointReader reader(checkpoint);
    refuse_own_module(reader.manifest(), checkpoint);
    return reader.manifest().config;
  } catch (const DamagedCheckpoint& error) {
    throw InputError(formatted("train.model: {}. Name another checkpoint", error.what()));
  }
}

ModelConfig read_config(const fs::path& folder) {
  const fs::path path = folder / "config.json";
  const Json config = anywhere::exists(path) ? read_config_json(path) : config_of_checkpoint(folder);
  try {
    return parse_model_config(config);
  } catch (const InputError& error) {
    throw InputError(formatted("{}: {}", path.string(), error.what()));
  }
}

}  // namespace

Json read_config_json(const fs::path& path) {
  constexpr size_t kLargestModelConfig = 4 << 20;  // some list thousands of labels or quantized layers
  return deepspeed::parse_hjson(read_file(path, kLargestModelConfig), path.string());
}

ModelConfig load_model_config(const Json& model) {
  if (model.is_object()) return parse_inline_model(model);
  const std::string name = text_at(model, "");
  if (anywhere::is_directory(name)) return read_config(name);
  if (is_s3(name))
    throw InputError(formatted(
        "train.model: no object lies below {}. Copy the model's folder there, or correct the URL", name));
  if (const auto preset = find_preset(name)) return *preset;
  throw InputError(
      formatted("train.model: {} is no folder, and {} is no preset. Download the model to that "
                "folder, or use one of {}",
                anywhere::absolute(name).string(), name, join(preset_names(), ", ")));
}

}  // namespace deepscale
