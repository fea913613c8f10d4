#include "lib/job/spec.h"

#include <algorithm>

#include "lib/base/fields.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/base/url.h"
#include "lib/deepspeed/training.h"
#include "lib/job/hub_name.h"
#include "lib/placement/device_claims.h"
#include "lib/placement/resources.h"

namespace deepscale {
namespace {

constexpr int kMostNodes = 100'000;
constexpr int kMostSlotsPerNode = 1024;
// A pod's name adds "-RANK-SUFFIX", and must fit a host name's 63 characters.
constexpr size_t kLongestName = 50;

std::string parse_name(const Fields& job) {
  const Fields metadata = job.object(
      "metadata", {"name", "namespace", "labels", "annotations", "generateName", "uid", "resourceVersion",
                   "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
                   "ownerReferences", "finalizers", "managedFields", "selfLink"});
  std::string name = metadata.text("name");
  if (name.size() > kLongestName || name.front() == '-' || name.back() == '-' ||
      name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    metadata.fail("name",
                  formatted("must be at most {} lower-case letters, digits and inner dashes", kLongestName));
  }
  return name;
}

/// Checks what DeepScale itself relies on; the API server judges the rest when the pods are made.
/// Returns the training container, which may be null.
Json check_template(const Fields& spec) {
  const Fields pod_template = spec.object("template", {"metadata", "spec"});
  const Fields metadata = pod_template.object("metadata", {"labels", "annotations"});
  metadata.object("labels");
  metadata.object("annotations");
  const Fields pod = pod_template.object("spec");
  if (pod.has("nodeName"))
    pod.fail("nodeName", "the operator chooses the nodes. Use nodeSelector or affinity");
  pod.choice("restartPolicy", {"Never"}, "Never");
  if (!pod.has("containers")) return nullptr;
  const Json& containers = pod.raw("containers");
  if (!containers.is_array() || containers.empty())
    pod.fail("containers", "must list at least one container");
  return containers[0];
}

void parse_size(const Fields& spec, const Json& container, JobSpec& job) {
  job.slots_per_node = spec.integer("slotsPerNode", 1, std::max(job.gpus_per_node, 1), kMostSlotsPerNode);
  // A user's program may have its own way to share a part of a GPU.
  const bool has_whole_gpus = at_path(container, "resources.limits").contains(kGpuResource);
  if (job.gpus_per_node > 0 && job.slots_per_node > job.gpus_per_node &&
      (has_whole_gpus || spec.has("train"))) {
    spec.fail("slotsPerNode", formatted("is {}, but the container's GPU limit is {}. Each rank needs a GPU",
                                        job.slots_per_node, job.gpus_per_node));
  }
  if (spec.has("nodes") == spec.has("slots")) spec.fail("nodes", "give exactly one of nodes and slots");
  if (spec.has("nodes")) {
    job.nodes = spec.integer("nodes", 1, {}, kMostNodes);
    return;
  }
  const int slots = spec.integer("slots", 1, {}, kMostNodes);
  job.slots_per_node = std::min(job.slots_per_node, slots);
  if (slots % job.slots_per_node != 0) {
    spec.fail("slots", formatted("{} do not fill nodes of {}. Use a multiple of that, or set slotsPerNode",
                                 slots, job.slots_per_node));
  }
  job.nodes = slots / job.slots_per_node;
}

std::optional<VolumeSpec> parse_volume(const Fields& spec) {
  if (!spec.has("volume")) return std::nullopt;
  const Fields fields = spec.object("volume", {"claimName", "mountPath"});
  VolumeSpec volume{fields.text("claimName"), fields.text("mountPath", "/workspace")};
  if (volume.mount_path.size() < 2 || volume.mount_path.front() != '/') {
    fields.fail("mountPath", "must be an absolute path such as /workspace");
  }
  return volume;
}

Seconds parse_timeout(const Fields& fields, std::string_view key, Seconds fallback) {
  if (!fields.has(key)) return fallback;
  const auto timeout = parse_duration(text_at(fields.raw(key), ""));
  if (!timeout || *timeout < Seconds(1)) fields.fail(key, "must be 1s or more, such as 5s or 1m30s");
  return *timeout;
}

RecoverySpec parse_recovery(const Fields& spec) {
  const Fields fields =
      spec.object("recovery", {"maxRestarts", "nodeTimeout", "hangTimeout", "fatalExitCodes"});
  RecoverySpec recovery;
  recovery.max_restarts = fields.integer("maxRestarts", 0, recovery.max_restarts);
  recovery.node_timeout = parse_timeout(fields, "nodeTimeout", recovery.node_timeout);
  recovery.node_timeout_with_copy = parse_timeout(fields, "nodeTimeout", recovery.node_timeout_with_copy);
  recovery.hang_timeout = parse_timeout(fields, "hangTimeout", recovery.hang_timeout);
  if (fields.has("fatalExitCodes")) {
    const Json& codes = fields.raw("fatalExitCodes");
    const auto is_code = [](const Json& code) {
      return code.is_number_integer() && code >= 1 && code <= 255;
    };
    if (!codes.is_array() || !std::ranges::all_of(codes, is_code)) {
      fields.fail("fatalExitCodes", "must be a list of exit codes from 1 to 255");
    }
    recovery.fatal_exit_codes = codes.get<std::vector<int>>();
  }
  return recovery;
}

void parse_reserve(const Fields& spec, JobSpec& job) {
  job.min_nodes = spec.integer("minNodes", 1, job.nodes, kMostNodes);
  job.spare_nodes = spec.integer("spareNodes", 0, 0, kMostNodes);
  if (job.min_nodes > job.nodes) spec.fail("minNodes", formatted("must be at most nodes, {}", job.nodes));
  if (!job.placement.queue.empty() && job.min_nodes < job.nodes) {
    spec.fail("minNodes", formatted("Kueue admits a fixed set of pods to the queue {}. Remove this field",
                                    job.placement.queue));
  }
}

std::vector<std::string> parse_command(const Fields& spec, const Json& container) {
  const Fields fields(container, "spec.template.spec.containers[0]");
  std::vector<std::string> command = fields.texts("command");
  if (spec.has("train")) {
    for (const char* key : {"command", "args"}) {
      if (fields.has(key)) fields.fail(key, "spec.train already says what runs. Remove one of them");
    }
    return {};
  }
  if (command.empty() || command.front().empty()) {
    fields.fail("command",
                "is required without spec.train, such as [python, train.py]. The image's entry point "
                "is not used");
  }
  if (flag_at(spec.raw("parallelism"), "auto"))
    spec.fail("parallelism.auto", "needs spec.train: the planner cannot see into your own program");
  std::ranges::move(fields.texts("args"), std::back_inserter(command));
  return command;
}

/// The container's entry for the variable, or null.
Json variable_in(const Json& container, std::string_view name) {
  Json last;
  for (const Json& variable : at_path(container, "env")) {
    if (text_at(variable, "name") == name) last = variable;
  }
  return last;
}

/// The DeepSpeed config, if the job holds its text. Otherwise only the pods can read it.
std::optional<Json> config_at_hand(const WorkSpec& work, const Json& variable) {
  const bool is_inline = work.config && work.config->source == ConfigSpec::Source::kInline;
  const std::string text = text_at(variable, "value");
  if (!is_inline && (text.empty() || text.find("$(") != std::string::npos)) return std::nullopt;
  return resolve_config(*work.config, text, is_inline ? "spec.deepspeedConfig.inline" : kConfigTextVariable,
                        shared_placeholders(work, {}));
}

void parse_what_runs(const Fields& spec, const Json& container, JobSpec& job) {
  const Json variable = variable_in(container, kConfigTextVariable);
  job.command = parse_command(spec, container);
  job.work = parse_work(spec, job.command, !variable.is_null());
  const std::optional<Json> config = config_at_hand(job.work, variable);
  if (job.work.is_own_program) return;
  job.train_json = spec.raw("train");
  job.train = config            ? deepspeed::training_from(job.train_json, *config, job.layout).spec
              : job.work.config ? deepspeed::training_before_config(job.train_json, job.layout)
                                : parse_train_spec(job.train_json, job.layout);
}

PlacementSpec parse_placement(const Json& job, const Fields& spec) {
  PlacementSpec placement;
  placement.queue = text_at(job, "status.defaultQueue");
  for (const char* path : {"spec.template.metadata.labels", "metadata.labels"}) {
    for (const auto& [label, value] : at_path(job, path).items()) {
      if (label == kQueueLabel) placement.queue = text_at(value, "");
      if (label == "kueue.x-k8s.io/priority-class" || label == "kueue.x-k8s.io/max-exec-time-seconds")
        placement.queue_labels[label] = text_at(value, "");
    }
  }
  const Fields fields = spec.object("placement", {"mode", "within", "pipelineWeight"});
  // Only the scheduler knows which nodes have the devices of a claim.
  const bool chooses_nodes =
      placement.queue.empty() && at_path(job, "spec.template.spec.resourceClaims").empty();
  const std::string mode = fields.choice("mode", {"Pin", "Order"}, chooses_nodes ? "Pin" : "Order");
  if (mode == "Pin" && !placement.queue.empty())
    fields.fail("mode",
                formatted("Kueue chooses the nodes of a job in the queue {}. Use Order", placement.queue));
  if (mode == "Order") placement.mode = PlacementSpec::Mode::kOrder;
  if (fields.has("within") && fields.raw("within") != Json("")) placement.within = fields.text("within");
  placement.is_weight_given = fields.has("pipelineWeight");
  placement.pipeline_weight = fields.non_negative("pipelineWeight", placement.pipeline_weight);
  return placement;
}

void refuse_urls(const JobSpec& job, const Json& container) {
  check_path_or_s3("spec.outputDir", job.output_dir);
  refuse_url("spec.hostfilePath", job.hostfile_path);
  refuse_url("spec.template.spec.containers[0].workingDir", text_at(container, "workingDir"));
  const std::string model = text_at(job.train_json, "model");
  if (!is_on_hub(model)) {
    check_path_or_s3("spec.train.model", model);
  } else if (!is_well_formed_hub_name(model)) {
    throw InputError(formatted("spec.train.model: must be hf://ORG/NAME or hf://ORG/NAME@REVISION, not {}",
                               shorten(model, 200)));
  }
  for (const std::string field : {"data.path", "data.validationPath"})
    check_path_or_s3("spec.train." + field, text_at(job.train_json, field));
  for (size_t i = 0; const Json& source : at_path(job.train_json, "data.sources"))
    check_path_or_s3(formatted("spec.train.data.sources[{}].path", i++), text_at(source, "path"));
  const WorkSpec& work = job.work;
  for (const auto& [name, input] : work.inputs) {
    if (input.is_path) refuse_url(formatted("spec.inputs.{}.value", name), text_at(input.value, ""));
  }
  if (work.config) {
    const char* place = "spec.deepspeedConfig.path";
    refuse_url(place, fill_text(work.config->path, shared_placeholders(work, {}), place));
  }
  if (work.resume) {
    refuse_url("spec.resumeFrom.glob", work.resume->glob);
    refuse_url("spec.resumeFrom.completeWhen", work.resume->complete_when);
  }
}

}  // namespace

JobSpec parse_job(const Json& job) {
  const Fields root(job, "");
  if (text_at(job, "kind") != kJobKind) root.fail("kind", formatted("must be {}", kJobKind));
  if (text_at(job, "apiVersion") != kApiVersion)
    root.fail("apiVersion", formatted("must be {}", kApiVersion));
  root.allow_only({"apiVersion", "kind", "metadata", "spec", "status"});
  const Fields spec = root.object("spec", {"nodes",
                                           "slots",
                                           "slotsPerNode",
                                           "minNodes",
                                           "spareNodes",
                                           "parallelism",
                                           "placement",
                                           "volume",
                                           "outputDir",
                                           "hostfilePath",
                                           "recovery",
                                           "suspend",
                                           "ttlSecondsAfterFinished",
                                           "train",
                                           "template",
                                           "launcher",
                                           "launcherArgs",
                                           "inputs",
                                           "deepspeedConfig",
                                           "resumeFrom",
                                           "code"});

  JobSpec result;
  result.name = parse_name(root);
  const Json container = check_template(spec);
  result.gpus_per_node = gpu_limit(container);
  if (result.gpus_per_node == 0 && !device_claims(at_path(job, "spec.template.spec")).empty())
    result.gpus_per_node = static_cast<int>(integer_at(job, "status.claims.gpus"));
  result.pod_template = spec.raw("template");
  parse_size(spec, container, result);
  result.parallelism_json = spec.raw("parallelism");
  result.layout = parse_layout(result.parallelism_json, result.ranks(), spec.raw("train"));
  result.placement = parse_placement(job, spec);
  parse_reserve(spec, result);
  result.volume = parse_volume(spec);
  result.output_dir = spec.text("outputDir", "runs/" + result.name);
  if (is_s3(result.output_dir) && output_url(job).empty()) result.output_dir.insert(0, "./");
  result.hostfile_path = spec.text("hostfilePath", "/etc/deepscale/hostfile");
  if (result.hostfile_path.back() == '/') spec.fail("hostfilePath", "must name a file, not a folder");
  result.recovery = parse_recovery(spec);
  result.suspend = spec.flag("suspend", false);
  if (spec.has("ttlSecondsAfterFinished")) {
    result.ttl_after_finished = Seconds(spec.integer("ttlSecondsAfterFinished", 0));
  }
  parse_what_runs(spec, container, result);
  // A job that an earlier release started keeps the folder that it has, since its paths cannot be edited.
  if (integer_at(job, "status.attempt") == 0) refuse_urls(result, container);
  if (is_s3(result.output_dir) && result.work.resume && result.nodes > 1) {
    spec.fail("resumeFrom",
              "with a bucket as outputDir it takes a job of one node, since each node then has a folder of "
              "its own. "
              "Use a volume, or let the program save to the bucket by itself");
  }
  return result;
}

std::string output_url(const Json& job) {
  const std::string written = text_at(job, "spec.outputDir");
  const bool is_folder = integer_at(job, "status.attempt") > 0 && text_at(job, "status.outputUrl").empty();
  return is_s3(written) && !is_folder ? normal_path(written).string() : "";
}

bool JobSpec::uses_bucket() const {
  return is_s3(output_dir) || is_s3(text_at(train.model, "")) ||
         (uses_builtin_trainer() && std::ranges::any_of(train.data.paths(), is_s3));
}

}  // namespace deepscale
