#include "cli/plan/here.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>

#include "lib/base/error.h"
#include "lib/formats/model/data_fit.h"
#include "lib/formats/output/generation.h"
#include "lib/formats/tensors/training_data.h"
#include "lib/job/hub_name.h"
#include "lib/planner/admission.h"
#include "lib/planner/sizes.h"
#include "lib/process/cores.h"
#include "lib/process/python_helper.h"
#include "lib/recovery/rank_protocol.h"
#include "lib/storage/anywhere.h"
#include "lib/training/fit.h"
#include "lib/training/schedule.h"

namespace deepscale::cli {
namespace {

/// The name that NVIDIA's driver gives a GPU of this machine, or "".
std::string local_gpu() {
  const char* wanted = std::getenv(kDeviceVariable);
  if (wanted != nullptr && std::string_view(wanted) == "cpu") return "";
  std::error_code no_driver;
  for (const fs::directory_entry& gpu : fs::directory_iterator("/proc/driver/nvidia/gpus", no_driver)) {
    std::ifstream information(gpu.path() / "information");
    std::string key;
    std::string name;
    if (information >> key >> std::ws && key == "Model:" && std::getline(information, name)) return name;
  }
  return "";
}

}  // namespace

planner::Hardware local_hardware(int nodes) {
  if (const std::string gpu = local_gpu(); !gpu.empty()) {
    if (auto hardware = planner::hardware_of(Labels{{"nvidia.com/gpu.product", gpu}})) return *hardware;
    throw InputError("the planner does not know this machine's " + gpu +
                     ". Describe it in a file for deepscale plan --hardware FILE --search, and give the job "
                     "those degrees");
  }
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE);
  planner::Hardware hardware = planner::cpu_host(static_cast<double>(usable_cores()) / nodes, memory / nodes);
  hardware.name = "this machine";
  return hardware;
}

JobSpec with_facts_of_data(JobSpec job, const ModelConfig& model) {
  TrainSpec& train = job.train;
  if (train.data.sequence_length && train.steps > 0) return job;
  const bool is_tokenized_later = is_on_hub(train.model) || has_tokenizer(text_at(train.model, ""));
  bool are_samples_known = true;
  try {
    for (const DataSource& source : train.data.sources) {
      const std::vector<fs::path> files = data_files(source.path);
      if (files.empty()) return job;
      are_samples_known = are_samples_known && (!is_tokenized_later || are_all(FileKind::kTokens, files));
    }
  } catch (const fs::filesystem_error&) {
    return job;  // the path may mean something only in a pod
  }
  train.data.sequence_length = sequence_length_of(train.data, model);
  if (!are_samples_known || train.steps > 0) return job;
  const OutputFolder output(job.output_dir);
  const Reading reading{.indexes = output.is_in_bucket() ? "" : output.bookkeeping() / kTextIndexes};
  train.steps = step_count(train, TrainingData::for_training(train.data, model, reading).samples());
  return job;
}

JobSpec settled_here(const JobSpec& job) {
  if (!planner::awaits_choice(job)) return job;
  const ModelBlocks model(fetch_model_config(job.train.model, job.output_dir));
  const planner::Hardware hardware = local_hardware(job.nodes);
  JobSpec settled =
      planner::with_choice(job, planner::choose(with_facts_of_data(job, model.config()), model, hardware));
  const std::string warning =
      planner::check_memory(with_facts_of_data(settled, model.config()), model, hardware);
  std::cerr << "chose " << planner::settings_text(settled.train) << '\n';
  if (!warning.empty()) std::cerr << "warning: " << warning << '\n';
  return settled;
}

void check_here(const JobSpec& job) {
  // The ranks would wait much longer for a store that does not answer.
  std::vector<std::string> paths =
      job.uses_builtin_trainer() ? job.train.data.paths() : std::vector<std::string>();
  paths.insert(paths.end(), {text_at(job.train.model, ""), job.output_dir});
  for (const std::string& path : paths) {
    if (is_s3(path)) anywhere::is_directory(path);
  }
  if (!job.uses_builtin_trainer() || job.train.awaits_deepspeed_config) return;
  std::optional<ModelBlocks> model;
  JobSpec known = job;
  std::optional<planner::Hardware> hardware;
  try {
    model.emplace(fetch_model_config(job.train.model, job.output_dir));
    check_layout(model->config(), job.train, job.train.data.sequence_length);
    known = with_facts_of_data(job, model->config());
    hardware = local_hardware(job.nodes);
  } catch (const std::runtime_error&) {
    hardware.reset();  // the trainer has more to say of a faulty model or data, and needs no known GPU
  }
  if (model && hardware) planner::check_sizes(known, *model, *hardware);
}

}  // namespace deepscale::cli
