#pragma once

#include "lib/formats/output/checkpoint.h"
#include "lib/storage/progress.h"

namespace deepscale {

inline constexpr int64_t kLargestExportFile = 5'000'000'000;

/// Fills the empty `folder` with the checkpoint's model as transformers loads it, and with the companions of
/// the model in the folder `source`, which may be empty. It holds one tensor in memory at a time.
void export_model(CheckpointReader& checkpoint, const fs::path& source, const fs::path& folder,
                  const OnProgress& on_progress = ignore_progress, int64_t largest_file = kLargestExportFile);

}  // namespace deepscale
