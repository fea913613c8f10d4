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
#include "lib/formats/model/floats.h"
#include "lib/formats/model/trained_weights.h"
#include "lib/formats/output/best.h"
#include "lib/formats/pickle/pickled_weights.h"
#include "lib/job/hub_name.h"
#include "lib/process/python_helper.h"
#include "lib/process/scratch_folder.h"
#include "lib/process/waiter.h"
#include "lib/training/train_spec.h"

namespace deepscale::cli {
namespace {

fs::path find_checkpoint(const fs::path& path) {
  fs::path checkpoint = result_checkpoint(path);
  if (checkpoint.empty()) {
    throw InputError(formatted("{} is no checkpoint. Name a job's outputDir, or a checkpoints/step-N in it",
                               path.string()));
  }
  return checkpoint;
}

/// Downloads or converts it beside the target, if need be.
std::string as_plain_model(std::string model, const fs::path& target, std::optional<ScratchFolder>& scratch) {
  const auto room = [&](const char* name) {
    fs::create_directories(target.parent_path());
    if (!scratch) scratch.emplace(target.parent_path());
    fs::create_directory(scratch->path() / name);
    return scratch->path() / name;
  };
  if (is_on_hub(model))
    model = ask_python({{"do", "download"}, {"model", model}, {"output", room("hub").string()}});
  const std::vector<fs::path> pickles =
      fs::is_directory(model) ? pickled_weight_files(model) : std::vector<fs::path>();
  if (pickles.empty()) return model;
  const fs::path copy = room("plain");
  Companions files = read_companions(model);
  files["config.json"] = read_file(fs::path(model) / "config.json");
  for (const auto& [name, text] : files) {
    fs::create_directories((copy / name).parent_path());
    write_new_file(copy / name, text);
  }
  convert_pickled_weights(pickles, copy / "model.safetensors", ignore_progress);
  return copy;
}

/// The draft's name is always the same, so that an export finds what a killed one has left.
void write_whole(CheckpointReader& checkpoint, ExportSettings settings, bool adapter,
                 const fs::path& folder) {
  const fs::path draft = folder.string() + ".deepscale-partial";
  const Waiter signals({SIGINT, SIGTERM, SIGHUP});
  fs::create_directories(draft);
  const Descriptor lock(open(draft.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw InputError(formatted("another export is writing {}. Wait for it", folder.string()));
  try {
    for (const fs::directory_entry& left : fs::directory_iterator(draft)) fs::remove_all(left);
    settings.on_progress = [&](std::string_view, int64_t, int64_t) {
      if (!signals.wait({}, {}).empty())
        throw InputError("the export was interrupted, and nothing is written");
    };
    (adapter ? export_adapter : export_model)(checkpoint, settings, draft);
    fs::rename(draft, folder);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw;
  }
}

}  // namespace

std::string export_checkpoint(const ExportFlags& flags) {
  const auto& [checkpoint, folder, tokenizer, base_folder, dtype, adapter] = flags;
  if (!is_on_hub(base_folder)) refuse_url("--base", base_folder);
  refuse_url("the checkpoint", checkpoint);
  refuse_url("the folder", folder);
  refuse_url("--tokenizer", tokenizer);
  const fs::path target = (fs::absolute(folder) / "").lexically_normal().parent_path();
  if (fs::exists(target) && !(fs::is_directory(target) && fs::is_empty(target))) {
    throw InputError(folder + " exists and is not an empty folder. Name a new one");
  }
  try {
    const fs::path found = find_checkpoint(checkpoint);
    CheckpointReader reader(found);
    const Manifest& manifest = reader.manifest();
    if (!base_folder.empty() && !manifest.identity.contains("lora"))
      throw InputError("--base: the checkpoint holds a whole model, and no adapters. Remove the flag");
    std::string origin = base_folder.empty() ? source_folder(manifest, found).string() : base_folder;
    const Json& hub = at_path(manifest.config, kOriginField);
    if (base_folder.empty() && manifest.identity.contains("lora") && !adapter && !fs::exists(origin) &&
        hub.contains("revision"))
      origin = formatted("{}{}@{}", kHubScheme, text_at(hub, "name"), text_at(hub, "revision"));
    std::optional<ScratchFolder> scratch;
    if (manifest.identity.contains("lora")) origin = as_plain_model(origin, target, scratch);
    const std::string source = tokenizer.empty() ? origin : tokenizer;
    if (!tokenizer.empty() && read_companions(source).empty())
      throw InputError("--tokenizer " + tokenizer + ": has no tokenizer's files");
    if (const auto difference = difference_from(manifest.use, read_token_table(source))) {
      throw InputError(
          formatted("the checkpoint was trained with another tokenizer than that in {}: {}. Name the right "
                    "one with --tokenizer",
                    source, *difference));
    }
    const std::optional<ModelSource> base =
        adapter && !fs::exists(origin) && base_folder.empty() ? std::nullopt : open_base(manifest, origin);
    const std::optional<Precision> type = precision_named(dtype);
    write_whole(reader, {source, base ? &*base : nullptr, type ? dtype_of(*type) : ""}, adapter, target);
    const bool is_lost = !source.empty() && !fs::exists(source);
    return formatted(
        "wrote step {} to {}{}", manifest.step, folder,
        is_lost ? formatted(", without a tokenizer: {} is not here. --tokenizer names another folder", source)
                : "");
  } catch (const DamagedCheckpoint& error) {
    throw InputError(formatted("{}. Export an earlier checkpoint", error.what()));
  }
}

}  // namespace deepscale::cli
