#include "lib/formats/output/best.h"

#include "lib/formats/output/checkpoint.h"

namespace deepscale {
namespace {

constexpr const char* kBestName = "best.json";

}  // namespace

std::optional<BestCheckpoint> best_checkpoint(const OutputFolder& folder) {
  const fs::path path = folder.checkpoints() / kBestName;
  if (!fs::exists(path)) return std::nullopt;
  const Json record = Json::parse(read_file(path), nullptr, false);
  BestCheckpoint best{integer_at(record, "step"), number_at(record, "validationLoss"),
                      text_at(record, "validationData"), flag_at(record, "isResult", true)};
  if (!fs::exists(folder.checkpoint(best.step))) return std::nullopt;
  return best;
}

void set_best_checkpoint(const Generation& generation, const std::optional<BestCheckpoint>& best) {
  const fs::path path = generation.folder().checkpoints() / kBestName;
  const fs::path staged = generation.staging() / kBestName;
  if (best) {
    const Json record = {{"step", best->step},
                         {"validationLoss", best->validation_loss},
                         {"validationData", best->validation_data},
                         {"isResult", best->is_result}};
    write_new_file(staged, to_text(record) + "\n");
    fs::rename(staged, path);
    sync_folder(path.parent_path());
  } else if (fs::exists(path)) {
    fs::rename(path, staged);
    fs::remove(staged);
  }
}

fs::path result_checkpoint(const fs::path& path) {
  if (fs::exists(path / kManifestName)) return path;
  const OutputFolder output(path);
  if (const auto best = best_checkpoint(output); best && best->is_result)
    return output.checkpoint(best->step);
  const std::vector<int64_t> steps = output.checkpoint_steps();
  return steps.empty() ? fs::path() : output.checkpoint(steps.front());
}

}  // namespace deepscale
