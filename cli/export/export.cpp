#include "cli/export/export.h"

#include <fcntl.h>
#include <sys/file.h>

#include <csignal>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/local_path.h"
#include "lib/formats/model/companions.h"
#include "lib/formats/model/data_fit.h"
#include "lib/formats/model/export.h"
#include "lib/formats/output/generation.h"
#include "lib/process/waiter.h"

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

/// The draft's name is always the same, so that an export finds what a killed one has left.
void write_whole(CheckpointReader& checkpoint, const fs::path& source, const fs::path& folder) {
  const fs::path draft = folder.string() + ".deepscale-partial";
  const Waiter signals({SIGINT, SIGTERM, SIGHUP});
  fs::create_directories(draft);
  const Descriptor lock(open(draft.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw InputError(formatted("another export is writing {}. Wait for it", folder.string()));
  try {
    for (const fs::directory_entry& left : fs::directory_iterator(draft)) fs::remove_all(left);
    export_model(checkpoint, source, draft, [&](std::string_view, int64_t, int64_t) {
      if (!signals.wait({}, {}).empty())
        throw InputError("the export was interrupted, and nothing is written");
    });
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
  refuse_url("the checkpoint", checkpoint);
  refuse_url("the folder", folder);
  refuse_url("--tokenizer", tokenizer);
  const fs::path target = (fs::absolute(folder) / "").lexically_normal().parent_path();
  if (fs::exists(target) && !(fs::is_directory(target) && fs::is_empty(target))) {
    throw InputError(folder + " exists and is not an empty folder. Name a new one");
  }
  try {
    CheckpointReader reader(find_checkpoint(checkpoint));
    const std::string source = tokenizer.empty() ? reader.manifest().source : tokenizer;
    if (!tokenizer.empty() && read_companions(source).empty())
      throw InputError("--tokenizer " + tokenizer + ": has no tokenizer's files");
    if (const auto difference = difference_from(reader.manifest().use, read_token_table(source))) {
      throw InputError(
          formatted("the checkpoint was trained with another tokenizer than that in {}: {}. Name the right "
                    "one with --tokenizer",
                    source, *difference));
    }
    write_whole(reader, source, target);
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
