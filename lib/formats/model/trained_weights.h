#pragma once

#include "lib/formats/model/model_source.h"
#include "lib/formats/output/checkpoint.h"
#include "lib/model/lora.h"

namespace deepscale {

/// The model that a checkpoint stands for. If that holds adapters, they are merged into the frozen weights.
class TrainedWeights {
 public:
  /// Both must outlive it. `base` is the model that the run began with, and is needed only for adapters on
  /// weights that were not random.
  TrainedWeights(CheckpointReader& checkpoint, const ModelSource* base);

  /// In F32.
  const std::vector<TensorInfo>& tensors() const { return tensors_; }
  std::vector<float> read(const TensorInfo& tensor);

 private:
  std::vector<float> read_frozen(const ParameterShape& parameter) const;
  void add_adapter(const ParameterShape& parameter, std::vector<float>& weights);

  CheckpointReader& checkpoint_;
  const ModelSource* base_;
  LoraSpec lora_;
  std::map<std::string, ParameterShape> frozen_;
  std::vector<TensorInfo> tensors_;
};

/// The checkpoint's own weights, without the optimizer's state.
std::vector<TensorInfo> weights_in(const Manifest& manifest);
std::vector<float> read_stored(CheckpointReader& checkpoint, const std::string& name, const Shape& shape);

/// For a checkpoint of adapters, the frozen weights in `folder`; else nothing. It reads them whole, and
/// throws InputError unless they are those that the run began with.
std::optional<ModelSource> open_base(const Manifest& manifest, const fs::path& folder,
                                     const OnProgress& on_progress = ignore_progress);

}  // namespace deepscale
