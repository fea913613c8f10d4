#pragma once

// A Hugging Face folder from before safetensors. Nothing that its pickles name is run.

#include <vector>

#include "lib/storage/file.h"
#include "lib/storage/progress.h"

namespace deepscale {

/// pytorch_model.bin, or the files in its index. None if the folder has safetensors, which transformers
/// prefers.
std::vector<fs::path> pickled_weight_files(const fs::path& folder);

/// Writes their tensors to one new safetensors file. Throws InputError.
void convert_pickled_weights(const std::vector<fs::path>& files, const fs::path& target,
                             const OnProgress& on_progress);

}  // namespace deepscale
