#include "formats/model/model_source.h"

#include <set>

#include "core/error.h"
#include "core/format.h"
#include "core/model/presets.h"
#include "core/text.h"
#include "formats/files/checksum.h"
#include "formats/files/json_file.h"

namespace deepscale {
namespace {

ModelConfig read_config(const fs::path& folder) {
  const fs::path path = folder / "config.json";
  if (!fs::exists(path)) {
    throw InputError(formatted("train.model: {} has no config.json. Name a folder that save_pretrained wrote",
                               folder.string()));
  }
  const Json config = read_json_file(path);
  try {
    return parse_model_config(config, "");
  } catch (const InputError& error) {
    throw InputError(formatted("{}: {}", path.string(), error.what()));
  }
}

/// Weights that cannot be read must not pass for none, which would start from random ones unnoticed.
void refuse_other_weights(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path extension = entry.path().extension();
    for (const char* weights : {".bin", ".pt", ".pth", ".gguf", ".h5", ".msgpack", ".onnx", ".safetensors"}) {
      if (extension != weights || entry.path().filename() == "training_args.bin") continue;
      throw InputError(
          formatted("{}: weights are read only from model.safetensors, or from the files in "
                    "model.safetensors.index.json. Write them with save_pretrained",
                    entry.path().string()));
    }
  }
}

std::set<fs::path> weight_files(const fs::path& folder) {
  if (fs::exists(folder / "model.safetensors")) return {folder / "model.safetensors"};
  const fs::path index_path = folder / "model.safetensors.index.json";
  if (!fs::exists(index_path)) {
    refuse_other_weights(folder);
    return {};
  }
  std::set<fs::path> files;
  const Json index = read_json_file(index_path);
  for (const Json& name : at_path(index, "weight_map")) {
    const fs::path file = folder / text_at(name, "");
    if (!fs::is_regular_file(file)) {
      throw InputError(
          formatted("{}: is missing, though the index names it. Download it again", file.string()));
    }
    files.insert(file);
  }
  if (files.empty()) throw InputError(index_path.string() + ": has no weight_map. Download it again");
  return files;
}

}  // namespace

ModelSource::ModelSource(const Json& model) {
  if (model.is_object()) {
    config_ = parse_inline_model(model);
    return;
  }
  const std::string name = text_at(model, "");
  if (fs::is_directory(name)) {
    open_folder(name);
  } else if (const auto preset = find_preset(name)) {
    config_ = *preset;
  } else {
    throw InputError(
        formatted("train.model: {} is no folder, and {} is no preset. Download the model to that "
                  "folder, or use one of {}",
                  fs::absolute(name).string(), name, join(preset_names(), ", ")));
  }
}

void ModelSource::open_folder(const fs::path& folder) {
  config_ = read_config(folder);
  for (const fs::path& path : weight_files(folder)) {
    const auto& tensors = files_.emplace_back(path).tensors();
    weights_.insert(tensors.begin(), tensors.end());
  }
  if (!files_.empty()) check_weights(folder);
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json",
                           "merges.txt", "special_tokens_map.json", "added_tokens.json",
                           "chat_template.jinja", "chat_template.json", "generation_config.json"}) {
    if (fs::is_regular_file(folder / name)) companion_files_.push_back(folder / name);
  }
}

void ModelSource::check_weights(const fs::path& folder) {
  const auto fail = [&](const std::string& problem) {
    throw InputError(
        formatted("{}: {}. Its config.json and its weights must be of one model", folder.string(), problem));
  };
  // Older files also store the rotary frequencies, and some a copy of a tied embedding.
  std::erase_if(weights_, [&](const auto& weight) {
    return weight.first.ends_with("rotary_emb.inv_freq") ||
           (config_.tied_embeddings && weight.first == "lm_head.weight");
  });
  std::set<std::string> expected;
  for (const auto& [name, shape] : parameter_shapes(config_)) {
    expected.insert(name);
    const auto found = weights_.find(name);
    if (found == weights_.end()) fail("the weights lack " + name);
    const TensorInfo& info = found->second.info;
    if (info.shape != shape) fail(formatted("{} is {}, not {}", name, describe(info.shape), describe(shape)));
    if (info.dtype != "F32" && info.dtype != "F16" && info.dtype != "BF16") {
      throw InputError(formatted("{}: {} is stored as {}. Use weights in F32, F16 or BF16", folder.string(),
                                 name, info.dtype));
    }
  }
  for (const auto& [name, view] : weights_) {
    if (!expected.contains(name)) fail("the config has no place for " + name);
  }
}

std::string ModelSource::fingerprint() const {
  if (weights_.empty()) return "";
  std::string summary;
  for (const auto& [name, view] : weights_) summary += deepscale::fingerprint(view.data);
  return checksum(bytes_of(summary));
}

}  // namespace deepscale
