#pragma once

#include "lib/formats/model/model_source.h"
#include "lib/formats/output/checkpoint.h"
#include "lib/storage/new_files.h"
#include "lib/storage/progress.h"

namespace deepscale {

/// In a checkpoint's config: the kOriginFile of its source, which may be far away by now.
inline constexpr const char* kOriginField = "deepscale_origin";

/// That file's contents, or null.
Json read_origin(const fs::path& model);

/// The folder that the run of this checkpoint took its model from. One that the job made moves with its
/// output.
fs::path source_folder(const Manifest& manifest, const fs::path& checkpoint);

struct ExportSettings {
  fs::path companions;                ///< The model's folder that has them. May be empty.
  const ModelSource* base = nullptr;  ///< See TrainedWeights.
  std::string dtype;                  ///< Empty for the type that the model came in.
  OnProgress on_progress = ignore_progress;
  bool is_unrounded = false;  ///< The weights stay in F32, and only the config names that type.
  int64_t largest_file = 5'000'000'000;
  /// Of so many that each write some files of a model. Number 0 adds all that is no weight.
  int writer = 0;
  int writers = 1;
};

// Both hold one tensor in memory at a time. They throw InputError if a weight is
// too large for the type.

/// The checkpoint's model as transformers loads it.
void export_model(CheckpointReader& checkpoint, const ExportSettings& settings, NewFiles& output);

/// Its adapters as PEFT loads them, always in F32.
void export_adapter(CheckpointReader& checkpoint, const ExportSettings& settings, NewFiles& output);

/// How many files of weights export_model makes.
size_t export_file_count(CheckpointReader& checkpoint, const ExportSettings& settings);

/// The size of what export_model writes.
int64_t export_bytes(CheckpointReader& checkpoint, const ExportSettings& settings);

}  // namespace deepscale
