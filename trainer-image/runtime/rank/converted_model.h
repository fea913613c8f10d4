#pragma once

// A checkpoint or a pytorch_model.bin as `train.model` becomes a plain model's folder within the output
// folder.

#include "lib/formats/output/generation.h"
#include "trainer-image/runtime/device/environment.h"

namespace deepscale {

bool is_converted_first(const fs::path& model, const OutputFolder& folder);

/// For one rank. Returns the folder, which it makes only if the source is new to it. A run keeps to the
/// checkpoint that it first found, though the other run may go on. Throws InputError.
fs::path convert_model(const fs::path& model, const OutputFolder& folder, const RankEnvironment& place,
                       const OnProgress& on_progress);

/// For rank 0, once the run is known to be on `model`.
void remove_unused_models(const fs::path& model, const OutputFolder& folder);

}  // namespace deepscale
