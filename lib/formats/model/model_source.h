#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/formats/tensors/safetensors.h"
#include "lib/model/config.h"
#include "lib/storage/shared_checksum.h"

namespace deepscale {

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
  /// Valid for as long as this is.
  ChecksumInput checksum_input() const;

  /// Throws InputError if the config ties the head to the embedding, and the files hold another one. It reads
  /// both.
  void check_tied_head() const;

  /// Empty for a preset or an inline config.
  const fs::path& folder() const { return folder_; }

 private:
  void open_folder();
  void add_weight(const std::string& name, const TensorView& view);
  void check_weights() const;

  ModelConfig config_;
  std::vector<SafetensorsFile> files_;
  std::map<std::string, TensorView> weights_;
  std::optional<TensorView> tied_head_;
  std::string stamp_;
  fs::path folder_;
};

}  // namespace deepscale
