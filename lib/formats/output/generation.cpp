#include "formats/output/generation.h"

#include <fcntl.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "core/error.h"
#include "core/format.h"
#include "core/json.h"
#include "formats/output/checkpoint.h"

namespace deepscale {
namespace {

/// The N of each entry called PREFIX-N, highest first.
std::vector<int64_t> numbered_entries(const fs::path& folder, std::string_view prefix) {
  std::vector<int64_t> numbers;
  if (!fs::exists(folder)) return numbers;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(prefix)) continue;
    int64_t number = 0;
    std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
    if (number > 0 && name == formatted("{}{}", prefix, number)) numbers.push_back(number);
  }
  std::ranges::sort(numbers, std::greater<>());
  return numbers;
}

fs::path claim_path(const OutputFolder& folder, int64_t number) {
  return folder.bookkeeping() / formatted("generation-{}", number);
}

fs::path staging_path(const OutputFolder& folder, int64_t number) {
  return folder.bookkeeping() / formatted("staging-{}", number);
}

/// Has no fields while the claimant is still writing it.
Json read_claim(const OutputFolder& folder, int64_t number) {
  return Json::parse(read_file(claim_path(folder, number)), nullptr, false);
}

bool try_to_claim(const OutputFolder& folder, int64_t number, const Json& claim) {
  try {
    write_new_file(claim_path(folder, number), to_text(claim) + "\n");
    return true;
  } catch (const fs::filesystem_error& error) {
    if (error.code() != std::errc::file_exists) throw;
    return false;
  }
}

void remove_earlier_staging(const Generation& generation) {
  for (const int64_t number : numbered_entries(generation.folder().bookkeeping(), "staging-")) {
    if (number >= generation.number()) continue;
    // The rename is the fence. Removal can fail while an old writer has files open on NFS; they then go
    // with this generation's folder.
    const fs::path taken = generation.staging() / formatted("earlier-{}", number);
    fs::rename(staging_path(generation.folder(), number), taken);
    std::error_code ignored;
    fs::remove_all(taken, ignored);
  }
}

}  // namespace

fs::path OutputFolder::checkpoint(int64_t step) const { return checkpoints() / formatted("step-{}", step); }

std::vector<int64_t> OutputFolder::checkpoint_steps() const {
  return numbered_entries(checkpoints(), "step-");
}

void OutputFolder::refuse_foreign_files() const {
  const std::vector<int64_t> steps = checkpoint_steps();
  const bool started_here = !numbered_entries(bookkeeping(), "generation-").empty();
  std::vector<fs::path> at_risk;
  if (steps.empty()) at_risk.push_back(model());
  if (steps.empty() && !started_here) at_risk.push_back(metrics());
  for (const int64_t step : steps) {
    if (!started_here && !fs::exists(checkpoint(step) / kManifestName)) at_risk.push_back(checkpoint(step));
  }
  for (const fs::path& path : at_risk) {
    if (!fs::exists(path)) continue;
    throw InputError(
        formatted("{} is from another run, which left no checkpoint that this job could resume. "
                  "Move it away, or choose another outputDir",
                  path.string()));
  }
}

Generation Generation::claim(const OutputFolder& folder, const std::string& run, int attempt) {
  fs::create_directories(folder.bookkeeping());
  fs::create_directories(folder.checkpoints());
  const std::vector<int64_t> claimed = numbered_entries(folder.bookkeeping(), "generation-");
  int64_t latest = claimed.empty() ? 0 : claimed.front();
  for (;; ++latest) {
    const Json holder = latest > 0 ? read_claim(folder, latest) : Json();
    if (text_at(holder, "run") == run && integer_at(holder, "attempt") > attempt) {
      throw Superseded(formatted("a later attempt has taken over {}", folder.root().string()));
    }
    if (try_to_claim(folder, latest + 1, {{"run", run}, {"attempt", attempt}})) break;
  }
  Generation generation(folder, run, latest + 1);
  fs::create_directory(generation.staging());
  generation.check_current();  // a later one may have cleaned up before that folder existed
  remove_earlier_staging(generation);
  sync_folder(folder.bookkeeping());
  return generation;
}

Generation::Generation(OutputFolder folder, std::string run, int64_t number)
    : folder_(std::move(folder)), run_(std::move(run)), number_(number) {}

fs::path Generation::staging() const { return staging_path(folder_, number_); }

void Generation::check_current() const {
  if (!fs::exists(claim_path(folder_, number_ + 1))) return;
  if (text_at(read_claim(folder_, number_ + 1), "run", run_) == run_) {
    throw Superseded(formatted("a later attempt has taken over {}", folder_.root().string()));
  }
  throw InputError(
      formatted("another job has taken over {}. Give each job its own outputDir", folder_.root().string()));
}

fs::path Generation::stage_checkpoint(int64_t step) const {
  fs::path staged = staging() / folder_.checkpoint(step).filename();
  fs::create_directory(staged);  // never its parent, which would undo the fence
  return staged;
}

fs::path Generation::stage_model() const {
  fs::create_directory(staging() / "model");
  return staging() / "model";
}

void Generation::publish_checkpoint(int64_t step, int64_t keep) const {
  const fs::path staged = staging() / folder_.checkpoint(step).filename();
  sync_folder(staged);
  fs::rename(staged, folder_.checkpoint(step));
  sync_folder(folder_.checkpoints());
  const std::vector<int64_t> steps = folder_.checkpoint_steps();
  for (size_t i = keep; i < steps.size(); ++i) {
    const fs::path retired = staging() / formatted("retired-{}", steps[i]);
    fs::rename(folder_.checkpoint(steps[i]), retired);
    std::error_code ignored;  // a reader may hold it open on NFS
    fs::remove_all(retired, ignored);
  }
}

void Generation::publish_model() const {
  const fs::path staged = staging() / "model";
  const fs::path previous = staging() / "previous-model";
  sync_folder(staged);
  // NFS cannot exchange. There the folder is absent for a moment, but never partly written.
  if (renameat2(AT_FDCWD, staged.c_str(), AT_FDCWD, folder_.model().c_str(), RENAME_EXCHANGE) != 0) {
    if (fs::exists(folder_.model())) fs::rename(folder_.model(), previous);
    fs::rename(staged, folder_.model());
  }
  sync_folder(folder_.root());
  std::error_code ignored;
  fs::remove_all(staged, ignored);
  fs::remove_all(previous, ignored);
}

fs::path Generation::set_aside(int64_t step) const {
  const fs::path passing = staging() / "damaged";
  fs::path kept = folder_.checkpoints() / formatted("damaged-step-{}-generation-{}", step, number_);
  fs::rename(folder_.checkpoint(step), passing);
  fs::rename(passing, kept);
  return kept;
}

}  // namespace deepscale
