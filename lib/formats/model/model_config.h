#pragma once

#include <filesystem>

#include "lib/model/config.h"

namespace deepscale {

/// The fields of a config.json, which may have comments and trailing commas. Throws InputError or
/// filesystem_error.
Json read_config_json(const std::filesystem::path& path);

/// The config of the model that `train.model` names: a Hugging Face folder, a checkpoint or an output folder,
/// else a preset, or an inline config. It opens no weights. Throws InputError.
ModelConfig load_model_config(const Json& model);

}  // namespace deepscale
