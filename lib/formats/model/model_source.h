#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/config.h"
#include "formats/tensors/safetensors.h"

namespace deepscale {

/// Those of a model folder's files that belong beside an export: the tokenizer's, the chat template, the
/// generation settings.
std::vector<fs::path> companion_files(const fs::path& folder);

/// The model that `train.model` names: a Hugging Face folder, else a preset, or an inline config.
class ModelSource {
 public:
  /// Throws InputError if there is no such model, or if its weights are not exactly those of its config.
  explicit ModelSource(const Json& model);

  const ModelConfig& config() const { return config_; }

  /// The starting weights by name, in F32, F16 or BF16. Empty if training starts from random ones.
  const std::map<std::string, TensorView>& weights() const { return weights_; }

  /// Tells these starting weights from others. Empty if there are none.
  std::string fingerprint() const;

  /// Empty for a preset or an inline config.
  const fs::path& folder() const { return folder_; }

 private:
  void open_folder(const fs::path& folder);
  void check_weights(const fs::path& folder);

  ModelConfig config_;
  std::vector<SafetensorsFile> files_;
  std::map<std::string, TensorView> weights_;
  fs::path folder_;
};

}  // namespace deepscale
