#include "cli/export.h"

#include <unistd.h>

#include "core/error.h"
#include "core/format.h"
#include "formats/model/export.h"
#include "formats/model/model_source.h"
#include "formats/output/generation.h"

namespace deepscale::cli {
namespace {

fs::path find_checkpoint(const fs::path& path) {
  if (fs::exists(path / kManifestName)) return path;
  const OutputFolder output(path);
  const std::vector<int64_t> steps = output.checkpoint_steps();
  if (steps.empty()) {
    throw InputError(formatted("{} is no checkpoint. Name a job's outputDir, or a checkpoints/step-N in it",
                               path.string()));
  }
  return output.checkpoint(steps.front());
}

void write_whole(CheckpointReader& checkpoint, const std::vector<fs::path>& companions,
                 const fs::path& folder) {
  const fs::path draft = formatted("{}.{}.partial", folder.string(), getpid());
  fs::create_directories(draft);
  try {
    export_model(checkpoint, companions, draft);
    fs::rename(draft, folder);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw;
  }
}

}  // namespace

std::string export_checkpoint(const std::string& checkpoint, const std::string& folder,
                              const std::string& tokenizer) {
  const fs::path target = (fs::absolute(folder) / "").lexically_normal().parent_path();
  if (fs::exists(target) && !(fs::is_directory(target) && fs::is_empty(target))) {
    throw InputError(folder + " exists and is not an empty folder. Name a new one");
  }
  try {
    CheckpointReader reader(find_checkpoint(checkpoint));
    const std::string source = tokenizer.empty() ? reader.manifest().source : tokenizer;
    const std::vector<fs::path> companions = companion_files(source);
    if (!tokenizer.empty() && companions.empty())
      throw InputError("--tokenizer " + tokenizer + ": has no tokenizer's files");
    write_whole(reader, companions, target);
    const bool is_lost = !source.empty() && !fs::exists(source);
    return formatted(
        "wrote step {} to {}{}", reader.manifest().step, folder,
        is_lost ? formatted(", without a tokenizer: {} is not here. --tokenizer names another folder", source)
                : "");
  } catch (const DamagedCheckpoint& error) {
    throw InputError(formatted("{}. Export an earlier checkpoint", error.what()));
  }
}

}  // namespace deepscale::cli
