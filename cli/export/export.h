#pragma once

#include <string>

namespace deepscale::cli {

/// Writes the model of a checkpoint, or of the newest in a job's output folder, to a new folder that
/// transformers loads. The tokenizer's files come from `tokenizer`, or if that is empty from where the run's
/// model did. Returns what to tell the user. Throws InputError, and then leaves nothing behind.
std::string export_checkpoint(const std::string& checkpoint, const std::string& folder,
                              const std::string& tokenizer);

}  // namespace deepscale::cli
