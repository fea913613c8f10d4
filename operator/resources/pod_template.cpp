#include "operator/resources/pod_template.h"

#include <algorithm>
#include <filesystem>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/paths.h"
#include "lib/base/text.h"
#include "lib/base/url.h"
#include "lib/placement/marks.h"
#include "lib/placement/node.h"
#include "lib/recovery/agent_protocol.h"
#include "lib/recovery/mirror_protocol.h"
#include "lib/training/fit.h"
#include "operator/resources/children.h"
#include "operator/resources/mounts.h"

namespace deepscale::op {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPrograms = "/opt/deepscale/bin/";
constexpr const char* kKeyFolder = "/var/run/deepscale";
constexpr const char* kScratchFolder = "/var/run/deepscale-agent";
constexpr const char* kScratchVolume = "deepscale-agent";
constexpr const char* kConfigFolder = "/var/run/deepscale-config";
constexpr const char* kCodeFolder = "/var/run/deepscale-code";

/// Kubernetes expands $(NAME) in arguments and variables, and turns $$ into $.
std::string literal(std::string_view text) {
  std::string escaped;
  for (const char letter : text) escaped.append(letter == '$' ? 2 : 1, letter);
  return escaped;
}

void set_default(Json& object, const std::string& key, Json value) {
  if (object[key].is_null()) object[key] = std::move(value);
}

/// Where one of the job's paths is in its pods.
fs::path path_in(const JobSpec& job, const Json& container, const std::string& path) {
  const fs::path base =
      job.work.is_own_program && job.volume ? job.volume->mount_path : text_at(container, "workingDir", "/");
  return (base / path / "").lexically_normal().parent_path();
}

/// A program with no volume, and nothing to resume from, may keep its results elsewhere or have none. Its
/// output folder serves only for metrics.
bool needs_no_lasting_output(const JobSpec& job) {
  return job.work.is_own_program && !job.volume && !job.work.resume && job.output_dir == "runs/" + job.name;
}

bool names_output_folder(const JobSpec& job) {
  const auto filled_with = [&](const std::string& output) {
    const Placeholders values = shared_placeholders(job.work, {.output = output});
    Json all = {rank_command(job.work, job.command, values, 0, ""),
                fill_json(job.work.launcher_arguments, values, "spec.launcherArgs")};
    if (const auto& config = job.work.config) {
      all.push_back(fill_json(config->overrides, values, "spec.deepspeedConfig.overrides"));
      if (config->source == ConfigSpec::Source::kInline)
        all.push_back(resolve_config(*config, "", "spec.deepspeedConfig.inline", values));
    }
    return all;
  };
  return filled_with("one") != filled_with("another");
}

fs::path output_in(const JobSpec& job, const Json& container) {
  if (is_s3(job.output_dir)) return normal_path(job.output_dir);
  return needs_no_lasting_output(job) ? fs::path(kScratchFolder) / "output"
                                      : path_in(job, container, job.output_dir);
}

void add_mount(Json& pod, const std::string& name, const std::string& path, Json source) {
  source["name"] = name;
  pod["volumes"].push_back(std::move(source));
  pod["containers"][0]["volumeMounts"].push_back({{"name", name}, {"mountPath", path}});
}

/// The agent writes the hostfile itself, and needs a folder that its user may write to.
void add_hostfile_mount(Json& pod, const fs::path& hostfile) {
  const fs::path folder = hostfile.parent_path();
  const Json mount = mount_of(pod["containers"][0], folder);
  if (!mount.is_null() && !flag_at(mount, "readOnly")) return;
  for (const char* needed : {"/etc", "/usr/bin", "/usr/lib", "/bin", "/lib", "/lib64", "/dev", "/proc",
                             "/sys", "/opt/deepscale/lib", kPrograms, kKeyFolder}) {
    if (!is_inside(needed, folder)) continue;
    throw InputError(
        formatted("spec.hostfilePath: an empty folder would have to be mounted over {}. Give the "
                  "hostfile a folder of its own, such as /etc/deepscale/hostfile",
                  folder.string()));
  }
  add_mount(pod, "deepscale-hostfile", folder, {{"emptyDir", Json::object()}});
}

void add_mounts(Json& pod, const JobSpec& job, const std::string& key_secret) {
  if (job.volume) {
    add_mount(pod, "deepscale-volume", job.volume->mount_path,
              {{"persistentVolumeClaim", {{"claimName", job.volume->claim_name}}}});
    // Only the agent can tell whether a user's image has a working folder of its own.
    if (!job.work.is_own_program) set_default(pod["containers"][0], "workingDir", job.volume->mount_path);
  }
  if (mount_of(pod["containers"][0], "/dev/shm").is_null()) {
    add_mount(pod, "deepscale-shm", "/dev/shm", {{"emptyDir", {{"medium", "Memory"}}}});
  }
  add_hostfile_mount(pod, path_in(job, pod["containers"][0], job.hostfile_path));
  add_mount(pod, kKeyVolume, kKeyFolder, {{"secret", {{"secretName", key_secret}}}});
}

/// Mounts what a user's program, a DeepSpeed config or a bucket needs, and returns the agent's flags for it.
std::vector<std::string> add_work(Json& pod, const JobSpec& job) {
  const WorkSpec& work = job.work;
  if (!work.is_own_program && !work.config && !job.uses_bucket()) return {};
  pod["containers"][0]["env"].push_back({{"name", kWorkVariable}, {"value", literal(to_text(work.json))}});
  add_mount(pod, kScratchVolume, kScratchFolder, {{"emptyDir", Json::object()}});
  std::vector<std::string> flags = {"--base=" + literal(path_in(job, pod["containers"][0], "").string()),
                                    formatted("--scratch={}", kScratchFolder)};
  if (needs_no_lasting_output(job)) flags.emplace_back("--output-vanishes");
  if (work.is_own_program)
    flags.emplace_back("--api-server=$(KUBERNETES_SERVICE_HOST):$(KUBERNETES_SERVICE_PORT)");
  if (work.config && work.config->source == ConfigSpec::Source::kConfigMap) {
    // Optional, so that the agent says at once what is missing, where the kubelet would wait.
    add_mount(pod, "deepscale-config", kConfigFolder,
              {{"configMap", {{"name", work.config->config_map}, {"optional", true}}}});
    flags.push_back(formatted("--config-map={}", kConfigFolder));
  }
  if (work.code) {
    Json source = {{"name", work.code->config_map}};
    if (!work.code->items.empty()) source["items"] = work.code->items;
    add_mount(pod, "deepscale-code", kCodeFolder, {{"configMap", source}});
    flags.push_back(formatted("--code={}", kCodeFolder));
  }
  return flags;
}

void add_variables(Json& container, const JobSpec& job, const PodDefaults& defaults) {
  const auto from_pod = [](const char* name, const char* field) {
    return Json{{"name", name}, {"valueFrom", {{"fieldRef", {{"fieldPath", field}}}}}};
  };
  Json& variables = container["env"];
  variables.push_back(from_pod("DEEPSCALE_POD_IP", "status.podIP"));
  variables.push_back(from_pod("DEEPSCALE_POD_UID", "metadata.uid"));
  variables.push_back(from_pod("DEEPSCALE_NAMESPACE", "metadata.namespace"));
  // A job takes an output folder from one of the same name, and clusters may share their storage.
  const std::string name =
      formatted("$(DEEPSCALE_NAMESPACE)/{} in cluster {}", job.name, short_hash(defaults.master_key_id, 8));
  variables.push_back({{"name", kJobVariable}, {"value", name}});
  // Without a limit this is all that the node has.
  variables.push_back(
      {{"name", "DEEPSCALE_CORES"}, {"valueFrom", {{"resourceFieldRef", {{"resource", "limits.cpu"}}}}}});
  variables.push_back(
      {{"name", kMemoryVariable}, {"valueFrom", {{"resourceFieldRef", {{"resource", "limits.memory"}}}}}});
  if (job.uses_builtin_trainer())
    variables.push_back({{"name", kTrainVariable}, {"value", literal(to_text(job.train_json))}});
  variables.push_back({{"name", kParallelismVariable}, {"value", to_text(job.parallelism_json)}});
  variables.push_back({{"name", kOutputVariable}, {"value", literal(output_in(job, container).string())}});
  if (job.gpus_per_node > 0) variables.push_back({{"name", kDeviceVariable}, {"value", "cuda"}});
}

void add_agent(Json& pod, const JobSpec& job, const std::string& job_uid, const PodDefaults& defaults) {
  const std::vector<std::string> work_flags = add_work(pod, job);
  Json& container = pod["containers"][0];
  set_default(container, "name", "trainer");
  set_default(container, "terminationMessagePolicy", "FallbackToLogsOnError");
  container["ports"].push_back({{"name", kAgentPortName}, {"containerPort", kAgentPort}});
  Json& command = container["command"] = {
      (fs::path(job.work.is_own_program ? kScratchFolder : kPrograms) / "deepscale-agent").string(),
      "--address=$(DEEPSCALE_POD_IP)",
      "--pod-uid=$(DEEPSCALE_POD_UID)",
      "--job-uid=" + job_uid,
      formatted("--key-file={}/key", kKeyFolder),
      formatted("--slots={}", job.slots_per_node),
      "--cores=$(DEEPSCALE_CORES)",
      "--hostfile=" + literal(path_in(job, container, job.hostfile_path).string())};
  for (const std::string& flag : work_flags) command.push_back(flag);
  command.push_back("--");
  // The kubelet expands the user's own $(NAME). Inputs are put in after that, by the agent.
  for (const std::string& argument : job.command) command.push_back(argument);
  if (job.uses_builtin_trainer()) command.push_back(std::string(kPrograms) + "deepscale-trainer");
  container.erase("args");
  add_variables(container, job, defaults);
}

/// Makes a container of our image meet the restricted Pod Security Standard, as far as the user lets it.
void harden(Json& container, const Json& pod_context) {
  Json& own = container["securityContext"];
  if (!flag_at(own, "privileged")) set_default(own, "allowPrivilegeEscalation", false);
  set_default(own["capabilities"], "drop", Json::array({"ALL"}));
  const bool wants_root = integer_at(own, "runAsUser", integer_at(pod_context, "runAsUser", kImageUser)) == 0;
  set_default(own, "runAsNonRoot", flag_at(pod_context, "runAsNonRoot", !wants_root));
}

/// Copies the agent to where a user's image finds it.
void add_installer(Json& pod, const JobSpec& job, const PodDefaults& defaults) {
  const char* program = job.uses_bucket() ? kBucketProgram : "deepscale-agent";
  Json installer = {
      {"name", "deepscale-install"},
      {"image", defaults.trainer_image},
      {"imagePullPolicy", defaults.image_pull_policy},
      {"command", {std::string(kPrograms) + program, "install", kScratchFolder}},
      {"terminationMessagePolicy", "FallbackToLogsOnError"},
      {"volumeMounts", Json::array({{{"name", kScratchVolume}, {"mountPath", kScratchFolder}}})}};
  harden(installer, at_path(pod, "securityContext"));
  if (at_path(pod, "securityContext.seccompProfile").is_null())
    installer["securityContext"]["seccompProfile"] = {{"type", "RuntimeDefault"}};
  // A quota wants them of every container. The same again add nothing to the pod's, and keep its QoS class.
  for (const char* kind : {"requests", "limits"}) {
    for (const char* resource : {"cpu", "memory"}) {
      const Json& amount = at_path(pod["containers"][0], formatted("resources.{}.{}", kind, resource));
      if (!amount.is_null()) installer["resources"][kind][resource] = amount;
    }
  }
  pod["initContainers"].push_back(std::move(installer));
}

/// A user's image keeps its own user.
void use_our_image(Json& pod, const JobSpec& job, const PodDefaults& defaults) {
  Json& container = pod["containers"][0];
  container["image"] = job.gpus_per_node > 0 ? defaults.trainer_cuda_image : defaults.trainer_image;
  set_default(container, "imagePullPolicy", defaults.image_pull_policy);
  Json& shared = pod["securityContext"];
  harden(container, shared);
  set_default(shared, "seccompProfile", {{"type", "RuntimeDefault"}});
  // For volumes that were handed to that group. With fsGroup, many drivers would hand it everybody's files.
  Json& groups = shared["supplementalGroups"];
  if ((groups.is_null() || groups.is_array()) && std::ranges::count(groups, Json(kImageUser)) == 0)
    groups.push_back(kImageUser);
  if (!defaults.for_jobs.fs_group.is_null()) set_default(shared, "fsGroup", defaults.for_jobs.fs_group);
  if (shared.contains("fsGroup")) set_default(shared, "fsGroupChangePolicy", "OnRootMismatch");
}

Json pod_metadata(Json metadata) {
  // The operator believes its own marks, and does not write each of them on every pod.
  for (Json& marks : metadata) {
    for (const char* mark : {kRankLabel, kNodeAnnotation, kRankingsAnnotation}) {
      if (marks.is_object()) marks.erase(mark);
    }
  }
  // A mesh's proxy would slow every collective, and an autoscaler's consolidation would cost a restart.
  set_default(metadata["labels"], "sidecar.istio.io/inject", "false");
  set_default(metadata["annotations"], "linkerd.io/inject", "disabled");
  set_default(metadata["annotations"], "karpenter.sh/do-not-disrupt", "true");
  set_default(metadata["annotations"], "cluster-autoscaler.kubernetes.io/safe-to-evict", "false");
  return metadata;
}

/// Every term ends in a requirement that any node meets, and that each pod narrows to its own node.
void prepare_pinning(Json& pod) {
  Json& terms =
      pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
  if (terms.empty()) terms = Json::array({Json::object()});
  for (Json& term : terms.get_ref<Json::array_t&>()) {
    term["matchFields"].push_back({{"key", "metadata.name"}, {"operator", "Exists"}});
  }
}

Json beside_own_pods(const JobSpec& job, const std::string& level) {
  return {{"labelSelector", {{"matchLabels", {{kJobLabel, job.name}}}}}, {"topologyKey", level}};
}

/// What the scheduler must respect when it chooses the nodes: one pod on each, and `within`.
void guide_scheduler(Json& pod, const JobSpec& job) {
  constexpr const char* kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
  pod["affinity"]["podAntiAffinity"][kRequired].push_back(beside_own_pods(job, "kubernetes.io/hostname"));
  if (!job.placement.within.empty())
    pod["affinity"]["podAffinity"][kRequired].push_back(beside_own_pods(job, job.placement.within));
}

/// Kueue's topology-aware scheduling reads no affinity between pods, so one that is required could leave a
/// pod pending on the node that it was given.
void join_queue(PodTemplate& pod_template, const JobSpec& job) {
  pod_template.spec["affinity"]["podAntiAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
      .push_back({{"weight", 100}, {"podAffinityTerm", beside_own_pods(job, "kubernetes.io/hostname")}});
  Json& labels = pod_template.metadata["labels"];
  labels.update(job.placement.queue_labels.empty() ? Json::object() : Json(job.placement.queue_labels));
  labels[kQueueLabel] = job.placement.queue;
  Json& annotations = pod_template.metadata["annotations"];
  if (!job.placement.within.empty())
    annotations["kueue.x-k8s.io/podset-required-topology"] = job.placement.within;
  annotations["kueue.x-k8s.io/pod-group-total-count"] = std::to_string(job.nodes + job.spare_nodes);
  annotations["kueue.x-k8s.io/retriable-in-group"] = "false";
  // Kueue's own hash has the node affinity, and would take a replacement that avoids a node for a stranger.
  annotations["kueue.x-k8s.io/role-hash"] = "ranks";
}

void describe_layout(Json& metadata, const JobSpec& job) {
  Json layout = parallelism_of(job.layout);
  layout.erase("expert");
  layout.update({{"data", job.layout.data},
                 {"slotsPerNode", job.slots_per_node},
                 {"pipelineWeight", job.placement.pipeline_weight}});
  metadata["annotations"][kLayoutAnnotation] = to_text(layout);
}

void locate_output(PodTemplate& pod_template, const JobSpec& job) {
  const Json& container = pod_template.spec["containers"][0];
  const fs::path output = output_in(job, container);
  const Json mount = mount_of(container, output);
  const Json& volumes = pod_template.spec["volumes"];
  const auto volume = std::find_if(volumes.begin(), volumes.end(), [&](const Json& each) {
    return at_path(each, "name") == at_path(mount, "name");
  });
  const auto is_of_kind = [&](const char* kind) { return volume->contains(kind); };
  if (mount.is_null() || volume == volumes.end() ||
      std::ranges::any_of(std::array{"emptyDir", "ephemeral", "configMap", "secret", "projected"},
                          is_of_kind)) {
    throw InputError(formatted(
        "spec.outputDir: {} is on no lasting volume, so checkpoints would be lost. {}", output.string(),
        job.volume ? "Give a path inside spec.volume" : "Set spec.volume.claimName, or give an s3:// URL"));
  }
  pod_template.output_claim = text_at(*volume, "persistentVolumeClaim.claimName");
  Json source = *volume;
  source.erase("name");
  const fs::path inside =
      "/" / fs::path(text_at(mount, "subPath")) / output.lexically_relative(text_at(mount, "mountPath"));
  pod_template.output_place =
      (pod_template.output_claim.empty() ? to_text(source) : pod_template.output_claim) +
      inside.lexically_normal().string();
}

}  // namespace

PodTemplate make_pod_template(const JobSpec& job, const std::string& job_uid, const PodDefaults& defaults) {
  PodTemplate pod_template;
  // Kueue admits a group of a fixed size, so there another size needs other pods.
  pod_template.hash =
      job.placement.queue.empty()
          ? short_hash(to_text(Json::array({job.pod_template, job.slots_per_node})), 10)
          : short_hash(to_text({job.pod_template, job.nodes + job.spare_nodes, job.slots_per_node}) +
                           job.placement.queue,
                       10);
  pod_template.key_secret = formatted("{}-key-{}", job.name, short_hash(job_uid + defaults.master_key_id, 8));
  pod_template.metadata = pod_metadata(at_path(job.pod_template, "metadata"));

  Json& pod = pod_template.spec = at_path(job.pod_template, "spec");
  std::string release = defaults.trainer_image + " " + defaults.trainer_cuda_image;
  if (const Json added = apply_job_defaults(pod, defaults.for_jobs, job.gpus_per_node > 0); !added.is_null())
    release += to_text(added);
  pod_template.release = short_hash(release, 10);
  pod["restartPolicy"] = "Never";
  set_default(pod, "terminationGracePeriodSeconds", 600);
  pod_template.grace = Seconds(pod["terminationGracePeriodSeconds"].get<int64_t>());
  set_default(pod, "enableServiceLinks", false);
  if (!pod.contains("serviceAccountName")) set_default(pod, "automountServiceAccountToken", false);
  if (job.gpus_per_node > 0) {
    pod["tolerations"].push_back({{"key", kGpuResource}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
  }
  if (pod["containers"][0]["image"].is_null()) use_our_image(pod, job, defaults);
  add_mounts(pod, job, pod_template.key_secret);
  add_agent(pod, job, job_uid, defaults);
  if (job.work.is_own_program) add_installer(pod, job, defaults);
  keep_to_x86(pod);
  if (!job.placement.queue.empty()) {
    join_queue(pod_template, job);
  } else {
    job.placement.mode == PlacementSpec::Mode::kPin ? prepare_pinning(pod) : guide_scheduler(pod, job);
  }
  describe_layout(pod_template.metadata, job);
  pod_template.requests = pod_requests(pod);
  if (needs_no_lasting_output(job)) {
    pod_template.output_place = job_uid;
    pod_template.names_vanishing_output = names_output_folder(job);
  } else if (is_s3(job.output_dir)) {
    pod_template.output_place = normal_path(job.output_dir);
  } else {
    locate_output(pod_template, job);
  }
  return pod_template;
}

}  // namespace deepscale::op
