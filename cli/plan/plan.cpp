#include "cli/plan/plan.h"

#include "cli/common/job_file.h"
#include "cli/plan/dlcalc_file.h"
#include "cli/plan/here.h"
#include "cli/plan/report.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/hjson.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"
#include "lib/base/url.h"
#include "lib/formats/yaml/reader.h"
#include "lib/placement/resources.h"
#include "lib/planner/admission.h"
#include "lib/process/python_helper.h"
#include "lib/storage/file.h"
#include "lib/training/fit.h"
#include "lib/training/warmup.h"

namespace deepscale::cli {
namespace {

constexpr size_t kLargestDescription = 1 << 20;
constexpr const char* kUsualHardware = "p5.48xlarge";

/// Calls `read` with a YAML file's document, and puts the file's name before its errors.
template <typename Read>
auto read_yaml_file(const std::string& path, Read read) {
  const Json written = parse_yaml(read_file(path == "-" ? "/dev/stdin" : path, kLargestDescription), path);
  Json document = with_typed_values(written);
  if (written.contains("device")) document["device"] = written["device"];  // a name, even if it is "4090"
  try {
    return read(document);
  } catch (const InputError& error) {
    throw InputError(formatted("{}: {}", path, error.what()));
  }
}

planner::Hardware hardware_named(const std::string& name, int nodes, std::string_view place) {
  refuse_url(place, name);
  if (name == "local") return local_hardware(nodes);
  if (const auto known = planner::find_hardware(name)) return *known;
  std::error_code unreachable;
  if (fs::exists(name, unreachable))
    return read_yaml_file(name,
                          [&](const Json& document) { return planner::parse_hardware(document, name); });
  throw InputError(formatted(
      "{}: {} is no file, and not in the table. Describe it in a YAML file, or use local or one of {}", place,
      shorten(name, 200), join(planner::hardware_names(), ", ")));
}

planner::Hardware hardware_for(const JobSpec& job, const PlanFlags& flags, std::vector<std::string>& notes) {
  if (!flags.hardware.empty()) return hardware_named(flags.hardware, job.nodes, "--hardware");
  const Labels selector = node_selector(at_path(job.pod_template, "spec"));
  if (const auto selected = planner::hardware_of(selector)) return *selected;
  notes.push_back(
      formatted("the job names no hardware, so this is for {}. Choose with --hardware", kUsualHardware));
  return hardware_named(kUsualHardware, job.nodes, "--hardware");
}

void check_reliability(const planner::Reliability& reliability) {
  const auto check = [](const char* flag, double value, double least) {
    if (!(value >= least && value <= 1e9))
      throw InputError(formatted("{}: must be a number from {} to 1e9, not {}", flag, least, value));
  };
  check("--node-mtbf-days", reliability.node_days_between_failures, 0.001);
  check("--restart-seconds", reliability.restart_seconds, 0);
  check("--save-seconds", reliability.save_seconds.value_or(0), 0);
}

bool has_deepspeed_config(const Json& spec) {
  return !at_path(spec, "deepspeedConfig").is_null() ||
         to_text(at_path(spec, "template")).find(kConfigTextVariable) != std::string::npos;
}

/// The job, with what only training needs filled in, and with its DeepSpeed config if that is here. A search
/// disregards the degrees, which may be the very thing to mend, unless a config needs them to give the batch.
JobSpec job_to_plan(const PlanFlags& flags) {
  Json job = read_local_job(flags.file, flags.settings);
  if (at_path(job, "spec.train").is_object()) {
    Json& spec = job["spec"];
    Json& data = spec["train"]["data"];
    if (data.is_null() || (data.is_object() && data["path"].is_null() && data["sources"].is_null()))
      data["path"] = "no data";
    const std::string config = text_at(spec, "deepspeedConfig.path");
    if (std::error_code unreachable; !config.empty() && fs::exists(config, unreachable)) {
      spec["deepspeedConfig"].erase("path");
      spec["deepspeedConfig"]["inline"] =
          deepspeed::parse_config(read_file(config, deepspeed::kLargestConfig), config);
    }
    if (flags.search && !has_deepspeed_config(spec)) spec["parallelism"] = {{"auto", true}};
  }
  JobSpec result = parse_job_file(job, flags.file);
  if (!result.uses_builtin_trainer()) {
    throw InputError(flags.file +
                     ": the planner cannot see into your own program. Describe its model and batch in "
                     "spec.train and name its --engine, or use deepscale explain");
  }
  if (result.train.awaits_deepspeed_config) {
    throw InputError(flags.file +
                     ": spec.deepspeedConfig settles the batch and ZeRO, and cannot be read from here. "
                     "Name a copy: --set 'spec.deepspeedConfig={path: FILE}'");
  }
  return result;
}

/// Refuses more ranks than devices, and notes what else makes the answer less sure.
void check_question(Question& question) {
  const planner::Workload& work = question.work;
  const planner::Hardware& hardware = question.hardware;
  if (!hardware.is_cpu && work.slots_per_node > hardware.devices_per_node) {
    throw InputError(
        formatted("spec.slotsPerNode is {}, and a node of {} has {}. Lower it, or choose other --hardware",
                  work.slots_per_node, hardware.name, count_of(hardware.devices_per_node, "device")));
  }
  const bool in_pipeline = work.layout.pipeline > 1;
  const int highest =
      in_pipeline ? work.engine.highest_zero_stage_in_pipeline : work.engine.highest_zero_stage;
  if (work.zero.stage > highest) {
    question.notes.push_back(formatted("{} has no ZeRO {}{}; this is what it would cost", work.engine.name,
                                       work.zero.stage, in_pipeline ? " in a pipeline" : ""));
  }
  if (hardware.is_speed_guessed) question.notes.push_back("the speed of " + hardware.device + " is a guess");
}

std::string answer(Question question, const PlanFlags& flags, const planner::Freedom& freedom) {
  check_reliability(flags.reliability);
  check_question(question);
  question.reliability = flags.reliability;
  const bool as_json = flags.output == "json";
  if (!flags.search) return as_json ? to_text(plan_json(question), 2) + "\n" : plan_text(question);
  const auto found = planner::search(question.model, question.work, question.hardware, freedom);
  return as_json ? to_text(search_json(question, found), 2) + "\n" : search_text(question, found);
}

}  // namespace

std::string plan_job(const PlanFlags& flags) {
  const planner::Engine engine = planner::engine_named(flags.engine);
  const JobSpec written = job_to_plan(flags);
  Question question{ModelBlocks(fetch_model_config(written.train.model, written.output_dir))};
  const ModelConfig& model = question.model.config();
  const JobSpec job = with_facts_of_data(written, model);
  question.hardware = hardware_for(job, flags, question.notes);
  if (const Json& containers = at_path(job.pod_template, "spec.containers");
      !containers.empty() && !question.hardware.is_cpu) {
    const std::optional<double> limit =
        parse_quantity(at_path(containers.front(), "resources.limits.memory"));
    if (limit) question.hardware.host_memory = std::min(question.hardware.host_memory, *limit / 1000);
  }
  question.work = planner::workload_of(job, model);
  question.work.engine = engine;
  if (!job.train.data.sequence_length)
    question.notes.emplace_back("the job has no data.sequenceLength, so this is for the trainer's default");
  if (std::string warning = warmup_warning(job.train); !warning.empty())
    question.notes.push_back(std::move(warning));
  if (!at_path(job.train_json, "checkpoint.everySteps").is_null() || engine.name == "deepscale")
    question.every_steps = job.train.checkpoint_every_steps;
  if (flags.search) {
    const planner::Freedom none{false, false, false};
    return answer(std::move(question), flags, planner::awaits_choice(job) ? planner::freedom_of(job) : none);
  }
  if (planner::awaits_choice(job)) {
    question.work = planner::choose(job, question.model, question.hardware, engine).applied_to(question.work);
    question.notes.emplace_back("the layout is what parallelism: {auto: true} chooses");
  }
  check_layout(model, question.work, question.work.sequence_length);
  if (job.train.is_micro_batch_open && !planner::awaits_choice(job) && !question.hardware.is_cpu &&
      engine.name == "deepscale")
    question.work.micro_batch_size =
        planner::default_micro_batch(question.model, question.work, question.hardware);
  return answer(std::move(question), flags, {});
}

std::string plan_dlcalc(const PlanFlags& flags) {
  const planner::Engine engine = planner::engine_named(flags.engine);
  refuse_url("cfg_path", flags.file);
  DlcalcFile file =
      read_yaml_file(flags.file, [&](const Json& document) { return parse_dlcalc_file(document, engine); });
  Question question{ModelBlocks(file.model), file.work};
  question.notes = std::move(file.notes);
  question.is_from_dlcalc = true;
  question.hardware = flags.hardware.empty()
                          ? hardware_named(file.node_type, 1, flags.file + ": hardware.node_type")
                          : hardware_named(flags.hardware, 1, "--hardware");
  const int devices = file.work.layout.ranks();
  const int slots = question.work.slots_per_node =
      question.hardware.is_cpu ? devices : std::min(devices, question.hardware.devices_per_node);
  if (devices % slots != 0) {
    throw InputError(formatted("{}: parallelism: tp * cp * pp * dp is {}, which does not fill nodes of {}",
                               flags.file, devices, slots));
  }
  return answer(std::move(question), flags, {.zero_stage = false, .recompute = false});
}

}  // namespace deepscale::cli
