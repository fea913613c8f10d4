#pragma once

#include "lib/formats/model/model_source.h"
#include "lib/formats/output/checkpoint.h"
#include "lib/storage/progress.h"

namespace deepscale {

struct ExportSettings {
  fs::path companions;                ///< The model's folder that has them. May be empty.
  const ModelSource* base = nullptr;  ///< See TrainedWeights.
  std::string dtype;                  ///< Empty for the type that the model came in.
  OnProgress on_progress = ignore_progress;
  bool is_unrounded = false;  ///< The weights stay in F32, and only the config names that type.
  int64_t largest_file = 5'000'000'000;
};

// Both fill the empty `folder`, and hold one tensor in memory at a time. They throw InputError if a weight is
// too large for the type.

/// The checkpoint's model as transformers loads it.
void export_model(CheckpointReader& checkpoint, const ExportSettings& settings, const fs::path& folder);

/// Its adapters as PEFT loads them, always in F32.
void export_adapter(CheckpointReader& checkpoint, const ExportSettings& settings, const fs::path& folder);

/// The size of what export_model writes.
int64_t export_bytes(CheckpointReader& checkpoint, const ExportSettings& settings);

}  // namespace deepscale
