#pragma once

// Where an output folder keeps its copy of a model that came as a checkpoint or as pickles.

#include "lib/formats/output/generation.h"

namespace deepscale {

inline fs::path model_store(const OutputFolder& folder) { return folder.bookkeeping() / "converted"; }

/// Which copy stands for a path to another run, whose checkpoints come and go.
struct ModelPin {
  fs::path copy;
  std::string run;  ///< The job that made it.
};

fs::path pin_path(const OutputFolder& folder, const fs::path& model);
/// Nothing unless the copy is there.
std::optional<ModelPin> read_pin(const OutputFolder& folder, const fs::path& model);
void write_pin(const OutputFolder& folder, const fs::path& model, const ModelPin& pin);

}  // namespace deepscale
