#pragma once

// checkpoints/best.json names the checkpoint with the lowest validation loss, which is never pruned.

#include <optional>

#include "lib/formats/output/generation.h"

namespace deepscale {

struct BestCheckpoint {
  int64_t step = 0;
  double validation_loss = 0;
  std::string validation_data;  ///< Its fingerprint, since losses on other data do not compare.
  bool is_result = true;        ///< False once the job has turned keepBest off.
};

/// Nothing if none is named, or if it is gone.
std::optional<BestCheckpoint> best_checkpoint(const OutputFolder& folder);

/// The checkpoint must be published.
void set_best_checkpoint(const Generation& generation, const std::optional<BestCheckpoint>& best);

/// `path` if that is a checkpoint. Of an output folder the best, or else the newest. Empty if there is none.
fs::path result_checkpoint(const fs::path& path);

}  // namespace deepscale
