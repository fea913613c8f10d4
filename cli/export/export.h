#pragma once

#include <string>

namespace deepscale::cli {

struct ExportFlags {
  std::string checkpoint;  ///< Or a job's output folder.
  std::string folder;
  std::string tokenizer;  ///< Empty for the folder that the run's model came from,
  std::string base;       ///< as is this, which has the frozen weights.
  std::string dtype;      ///< "fp32", "bf16", "fp16", or empty for the type that the model came in.
  bool adapter = false;   ///< The adapters alone, for PEFT.
};

/// Writes a checkpoint's model to a new folder that transformers loads. Returns what to tell the user. Throws
/// InputError, and then leaves nothing behind.
std::string export_checkpoint(const ExportFlags& flags);

}  // namespace deepscale::cli
