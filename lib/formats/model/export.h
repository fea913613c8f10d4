#pragma once

#include <vector>

#include "formats/output/checkpoint.h"

namespace deepscale {

inline constexpr int64_t kLargestExportFile = 5'000'000'000;

/// Fills the empty `folder` with the checkpoint's model as transformers loads it, and with copies of
/// `companion_files`. It holds one tensor in memory at a time.
void export_model(CheckpointReader& checkpoint, const std::vector<fs::path>& companion_files,
                  const fs::path& folder, int64_t largest_file = kLargestExportFile);

}  // namespace deepscale
