#include "operator/policy/preflight.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/job/hub_name.h"
#include "lib/model/presets.h"
#include "lib/training/fit.h"
#include "lib/training/warmup.h"
#include "operator/policy/admission.h"

namespace deepscale::op {
namespace {

using planner::Hardware;

// Long enough to pull the image and attach the volume.
constexpr Seconds kReaderPatience{180};
// For one that has no node or no image. The job's own pods would lack them too, and tell the user why.
constexpr Seconds kStuckReaderPatience{10};

bool has_less_memory(const Hardware& a, const Hardware& b) {
  return std::pair(a.memory, a.host_memory) < std::pair(b.memory, b.host_memory);
}

/// The kinds of node that the job could get, by their memory for a rank.
struct Candidates {
  bool has_nodes = false;
  bool has_unknown = false;
  std::optional<Hardware> least;
  std::optional<Hardware> most;

  void add(const std::optional<Hardware>& hardware) {
    has_unknown = has_unknown || !hardware;
    if (!hardware) return;
    if (!least || has_less_memory(*hardware, *least)) least = hardware;
    if (!most || has_less_memory(*most, *hardware)) most = hardware;
  }
};

/// What the training container can have of such a node.
std::optional<Hardware> hardware_for(const Job& job, std::optional<Hardware> gpus,
                                     const Resources& allocatable) {
  const Json& resources = at_path(job.pod_template.spec["containers"][0], "resources");
  const Resources limits = parse_resources(at_path(resources, "limits"));
  const auto available = [&](const char* name) {
    double least = 0;
    for (const Resources* amounts : {&limits, &allocatable}) {
      const auto found = amounts->find(name);
      if (found != amounts->end() && (least == 0 || found->second < least)) least = found->second;
    }
    return least / 1000;
  };
  const double memory = available("memory");
  if (job.spec.gpus_per_node == 0) {
    // It may have a GPU all the same: by a resource claim, or as a MIG slice.
    const auto is_slice = [](const auto& limit) { return limit.first.starts_with("nvidia.com/mig-"); };
    if (!at_path(resources, "claims").empty() || std::ranges::any_of(limits, is_slice)) return std::nullopt;
    const double cores = available("cpu");
    return memory > 0 ? std::optional(planner::cpu_host(cores > 0 ? cores : 1, memory)) : std::nullopt;
  }
  if (gpus && memory > 0) gpus->host_memory = memory;
  return gpus;
}

Candidates candidates_for(const Job& job, const NodeTable& nodes) {
  const auto suits = [&](const Node& node) {
    return why_ineligible(node, {}, job.pod_template.spec, job.pod_template.requests).empty();
  };
  Candidates candidates;
  for (const auto& [name, state] : nodes) {
    if (!suits(state.node) && !suits(in_service(state.node))) continue;
    candidates.has_nodes = true;
    candidates.add(hardware_for(job, state.gpus, state.node.allocatable));
  }
  if (!candidates.has_nodes)
    candidates.add(hardware_for(job, planner::hardware_of(node_selector(job.pod_template.spec)), {}));
  return candidates;
}

/// An init container may fetch or replace the model, which is then not there before the job's pods are.
bool fetches_first(const Job& job) {
  return !at_path(job.written_spec.pod_template, "spec.initContainers").empty();
}

class Planning {
 public:
  Planning(Decision& decision, const Observation& seen)
      : decision_(decision),
        seen_(seen),
        spec_(seen.job.written_spec),
        before_(seen.job.status.plan.value_or(PlanStatus())) {}

  void run() {
    try {
      if (awaits_model(seen_.job) && !has_heard_reader()) return;
      if (!judge()) return;
    } catch (const InputError& error) {
      if (!has_started()) {
        decision_.fail(reasons::kRefusedByPlanner, error.what());
        return;
      }
      plan_.choice = before_.choice;
      plan_.refusal = shorten(error.what(), 1500);
    }
    if (!plan_.warning.empty() && plan_.warning != before_.warning)
      decision_.events.push_back({reasons::kMayNotFit, plan_.warning});
    if (const std::string warning = warmup_warning(spec_.train); !warning.empty() && !decision_.status.plan)
      decision_.events.push_back({reasons::kLongWarmup, warning});
    decision_.status.plan = plan_;
  }

 private:
  bool has_started() const { return decision_.status.attempt > 0; }
  bool is_auto() const { return planner::awaits_choice(spec_); }

  /// Returns whether the wait for the reader is over, with its answer or without.
  bool has_heard_reader() {
    const std::optional<ModelReader>& reader = seen_.reader;
    const bool is_refused = !reader && seen_.is_refused();
    if (reader && !reader->report.is_null()) {
      take(reader->report);
      return true;
    }
    const std::string trouble = is_refused ? seen_.refusal->message : reader ? reader->detail : "";
    const bool is_hopeless = is_refused ? seen_.refusal->is_permanent : reader && reader->has_ended;
    const Seconds patience = trouble.empty() ? kReaderPatience : kStuckReaderPatience;
    const bool is_slow = is_refused || (reader && seen_.now - reader->created > patience);
    if (is_hopeless || (is_slow && !is_auto())) {
      go_without_model("the pod that reads it " +
                       (trouble.empty() ? "did not answer" : "failed: " + trouble));
      return true;
    }
    decision_.objects.create_reader = !reader && !is_refused;
    decision_.set_phase(Phase::kPending, reasons::kReadingModel,
                        formatted("reading the model's config from the {}, in the pod {}{}",
                                  is_on_hub(spec_.train.model) ? "hub" : "volume", reader_name(seen_.job),
                                  is_slow && !trouble.empty() ? ": " + trouble : ""));
    return false;
  }

  void take(const Json& report) {
    if (const std::string error = text_at(report, "error"); !error.empty()) {
      // The hub may be out of the reader's reach, or the job's copy of the model out of its sight.
      const bool is_final =
          is_on_hub(spec_.train.model) ? flag_at(report, "isRefused") : is_model_on_claim(seen_.job);
      if (is_final && !fetches_first(seen_.job)) throw InputError(error);
      go_without_model(error);
      return;
    }
    plan_.model = to_text(at_path(report, "model"));
    plan_.sequence_length = integer_at(report, "sequenceLength");
  }

  void go_without_model(const std::string& cause) {
    if (is_auto() && !model_config()) {
      throw InputError(formatted(
          "spec.parallelism.auto needs the model's config, and {}. Mend that, or give the degrees", cause));
    }
    if (!model_config())
      plan_.warning = "its memory is not checked: that needs the model's config, and " + cause;
  }

  std::optional<ModelConfig> model_config() const {
    if (spec_.train.model.is_object()) return parse_inline_model(spec_.train.model);
    if (!plan_.model.empty()) return parse_model_config(Json::parse(plan_.model, nullptr, false));
    return find_preset(text_at(spec_.train.model, ""));
  }

  /// Fills in the plan, or throws its refusal. Returns false if it must wait.
  bool judge() {
    const Candidates candidates = candidates_for(seen_.job, seen_.nodes);
    plan_.hardware = candidates.least ? candidates.least->name : before_.hardware;
    const std::optional<ModelConfig> config = model_config();
    if (!config) {
      if (plan_.warning.empty()) plan_.warning = before_.warning;
      if (plan_.warning.empty()) go_without_model("an init container may have yet to fetch it");
      return true;
    }
    const ModelBlocks model(*config);
    if (is_auto()) {
      if (!candidates.least && !candidates.has_nodes && !has_started()) {
        decision_.set_phase(
            Phase::kPending, reasons::kTooFewNodes,
            "parallelism.auto needs to know the hardware, and no node suits the job yet. Add one, or put "
            "node.kubernetes.io/instance-type in its nodeSelector");
        return false;
      }
      // An autoscaler takes away the nodes of a suspended job.
      choose(model, candidates.least ? candidates.least : planner::find_hardware(before_.hardware));
    }
    const JobSpec job = settled(plan_.choice);
    check_layout(*config, job.train, job.train.data.sequence_length);
    const planner::Workload work = planner::workload_of(job, *config);
    plan_.flops_per_token =
        formatted("{:.0f}", planner::flops_per_token(model, work.sequence_length, work.lora.has_value()));
    if (job.train.awaits_deepspeed_config) return true;  // its ZeRO, precision and batch are not known
    if (const auto weight = planner::derived_pipeline_weight(job, model))
      plan_.pipeline_weight = formatted("{}", *weight);
    if (candidates.least && candidates.most)
      check_memory(job, model, *candidates.least, *candidates.most, candidates.has_unknown);
    return true;
  }

  /// The job with the choice, and with what the volume has told.
  JobSpec settled(const std::optional<planner::Choice>& choice) const {
    JobSpec job = choice ? planner::with_choice(spec_, *choice) : spec_;
    if (plan_.sequence_length > 0) job.train.data.sequence_length = plan_.sequence_length;
    return job;
  }

  /// An earlier choice stays as long as it works, since another one costs new pods.
  void choose(const ModelBlocks& model, const std::optional<Hardware>& hardware) {
    if (before_.choice && still_works(*before_.choice, model, hardware)) {
      plan_.choice = before_.choice;
      return;
    }
    if (!hardware) {
      throw InputError(
          "spec.parallelism.auto: the nodes' labels do not tell their GPUs. Label them with "
          "nvidia.com/gpu.product and nvidia.com/gpu.memory (in MiB), or give the degrees");
    }
    plan_.choice = planner::choose(settled({}), model, *hardware);
    decision_.events.push_back(
        {reasons::kPlanned,
         formatted("chose for {}: {}", hardware->name, planner::settings_text(settled(plan_.choice).train))});
  }

  bool still_works(const planner::Choice& choice, const ModelBlocks& model,
                   const std::optional<Hardware>& hardware) const {
    try {
      const planner::Workload work = planner::workload_of(settled(choice), model.config());
      return !hardware || planner::estimate(model, work, *hardware).fits();
    } catch (const InputError&) {
      return false;  // it does not divide the new size
    }
  }

  /// Among nodes of several kinds, only what fits on none of them is refused.
  void check_memory(const JobSpec& job, const ModelBlocks& model, const Hardware& least, const Hardware& most,
                    bool has_unknown) {
    const planner::Workload work = planner::on_hardware(planner::workload_of(job, model.config()), least);
    plan_.memory_bytes = formatted("{:.0f}", planner::estimate_memory(model, work).total());
    if (!least.is_cpu && !least.is_speed_guessed && !has_unknown && least.device == most.device)
      plan_.peak_flops_per_node = formatted("{:.0f}", planner::peak_flops(work, least) * job.slots_per_node);
    try {
      plan_.warning = planner::check_memory(job, model, least);
    } catch (const InputError& error) {
      if (!has_unknown) planner::check_memory(job, model, most);
      plan_.warning = formatted(
          "some of its nodes are too small, so keep it off them with a nodeSelector. {}", error.what());
    }
    if (job.min_nodes < job.nodes && !has_unknown) plan_.min_nodes = planner::fewest_nodes(job, model, most);
  }

  Decision& decision_;
  const Observation& seen_;
  const JobSpec& spec_;
  PlanStatus before_;
  PlanStatus plan_{
      .basis = plan_basis(spec_), .model = before_.model, .sequence_length = before_.sequence_length};
};

}  // namespace

bool needs_plan(const Job& job, const NodeTable& nodes) {
  const JobStatus& status = job.status;
  if (!job.problem.empty() || !job.spec.uses_builtin_trainer() || job.spec.suspend || job.is_deleted ||
      status.is_finished()) {
    return false;
  }
  if (!job.is_planned) return true;
  return status.attempt == 0 && status.plan->hardware.empty() && candidates_for(job, nodes).least;
}

bool awaits_model(const Job& job) {
  if (job.status.plan) return false;  // it holds the answer, if there was one
  const TrainSpec& train = job.written_spec.train;
  const bool is_known = train.model.is_object() || find_preset(text_at(train.model, ""));
  if (planner::awaits_choice(job.written_spec)) return !is_known || !train.data.sequence_length;
  return !is_known && !fetches_first(job);
}

Decision preflight(const Observation& seen) {
  Decision decision{.status = seen.job.status};
  if (check_volume(decision, seen)) Planning(decision, seen).run();
  decision.announce(seen);
  return decision;
}

}  // namespace deepscale::op
