#include "cli/export/export.h"

#include <fcntl.h>
#include <sys/file.h>

#include <csignal>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/url.h"
#include "lib/formats/model/companions.h"
#include "lib/formats/model/data_fit.h"
#include "lib/formats/model/export.h"
#include "lib/formats/model/floats.h"
#include "lib/formats/model/trained_weights.h"
#include "lib/formats/output/best.h"
#include "lib/formats/output/bucket_export.h"
#include "lib/formats/pickle/pickled_weights.h"
#include "lib/job/hub_name.h"
#include "lib/process/python_helper.h"
#include "lib/process/scratch_folder.h"
#include "lib/process/waiter.h"
#include "lib/storage/anywhere.h"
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
    const fs::path around = is_s3(target) ? fs::temp_directory_path() : target.parent_path();
    fs::create_directories(around);
    if (!scratch) scratch.emplace(around);
    fs::create_directory(scratch->path() / name);
    return scratch->path() / name;
  };
  if (is_on_hub(model))
    model = ask_python({{"do", "download"}, {"model", model}, {"output", room("hub").string()}});
  const std::vector<fs::path> pickles =
      anywhere::is_directory(model) ? pickled_weight_files(model) : std::vector<fs::path>();
  if (pickles.empty()) return model;
  const fs::path copy = room("plain");
  Companions files = read_companions(model);
  files["config.json"] = read_file(fs::path(model) / "config.json");
  write_companions(files, copy);
  convert_pickled_weights(pickles, copy / "model.safetensors", ignore_progress);
  return copy;
}

using WriteExport = std::function<void(NewFiles&)>;

void write_to_bucket(const WriteExport& write, const fs::path& url) {
  const std::vector<OpenUpload> earlier = list_uploads(url);
  StagedObjects staged(url);
  write(staged);
  for (const OpenUpload& left : earlier) {  // by an export that was killed
    if (staged.files().contains(left.url.lexically_relative(url))) abort_upload(left);
  }
  complete_export(staged);
}

/// The draft's name is always the same, so that an export finds what a killed one has left.
void write_to_folder(const WriteExport& write, const fs::path& folder) {
  const fs::path draft = folder.string() + ".deepscale-partial";
  fs::create_directories(draft);
  const Descriptor lock(open(draft.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw InputError(formatted("another export is writing {}. Wait for it", folder.string()));
  try {
    for (const fs::directory_entry& left : fs::directory_iterator(draft)) fs::remove_all(left);
    FilesInFolder files(draft);
    write(files);
    fs::rename(draft, folder);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
    throw;
  }
}

void write_whole(CheckpointReader& checkpoint, ExportSettings settings, bool adapter,
                 const fs::path& target) {
  const Waiter signals({SIGINT, SIGTERM, SIGHUP});
  settings.on_progress = [&](std::string_view, int64_t, int64_t) {
    if (!signals.wait({}, {}).empty()) throw InputError("the export was interrupted, and nothing is written");
  };
  const auto write = [&](NewFiles& files) {
    (adapter ? export_adapter : export_model)(checkpoint, settings, files);
  };
  (is_s3(target) ? write_to_bucket : write_to_folder)(write, target);
}

}  // namespace

std::string export_checkpoint(const ExportFlags& flags) {
  const auto& [checkpoint, folder, tokenizer, base_folder, dtype, adapter] = flags;
  if (!is_on_hub(base_folder)) check_path_or_s3("--base", base_folder);
  check_path_or_s3("the checkpoint", checkpoint);
  check_path_or_s3("the folder", folder);
  check_path_or_s3("--tokenizer", tokenizer);
  const fs::path target = normal_path(anywhere::absolute(folder));
  const bool is_taken = is_s3(target)
                            ? anywhere::is_regular_file(target) || !list_objects(target, true).objects.empty()
                            : fs::exists(target) && !(fs::is_directory(target) && fs::is_empty(target));
  if (is_taken) {
    throw InputError(folder + " exists and is not an empty folder. Name a new one");
  }
  try {
    const fs::path found = find_checkpoint(checkpoint);
    CheckpointReader reader(found);
    const Manifest& manifest = reader.manifest();
    refuse_own_module(manifest, found);
    if (!base_folder.empty() && !manifest.identity.contains("lora"))
      throw InputError("--base: the checkpoint holds a whole model, and no adapters. Remove the flag");
    std::string origin = base_folder.empty() ? source_folder(manifest, found).string() : base_folder;
    const Json& hub = at_path(manifest.config, kOriginField);
    if (base_folder.empty() && manifest.identity.contains("lora") && !adapter && !anywhere::exists(origin) &&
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
    const std::optional<ModelSource> base = adapter && !anywhere::exists(origin) && base_folder.empty()
                                                ? std::nullopt
                                                : open_base(manifest, origin);
    const std::optional<Precision> type = precision_named(dtype);
    write_whole(reader, {source, base ? &*base : nullptr, type ? dtype_of(*type) : ""}, adapter, target);
    const bool is_lost = !source.empty() && !anywhere::exists(source);
    return formatted(
        "wrote step {} to {}{}", manifest.step, folder,
        is_lost ? formatted(", without a tokenizer: {} is not here. --tokenizer names another folder", source)
                : "");
  } catch (const DamagedCheckpoint& error) {
    throw InputError(formatted("{}. Export an earlier checkpoint", error.what()));
  }
}

}  // namespace deepscale::cli
