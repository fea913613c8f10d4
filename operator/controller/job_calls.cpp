#include "operator/controller/job_calls.h"

#include <algorithm>

#include "operator/controller/pod_writer.h"
#include "operator/controller/resources.h"
#include "operator/policy/attempt.h"
#include "operator/policy/claims.h"

namespace deepscale::op {
namespace {

/// Null if there is none.
Json get_in_resource_api(Environment& env, const char* kind, const std::string& ns, const std::string& name) {
  for (const char* version : kResourceVersions) {
    try {
      if (std::optional<Json> found = env.get({version, kind}, ns, name)) return std::move(*found);
    } catch (const kube::ApiError& error) {
      if (error.code() != 404) throw;
    }
  }
  return nullptr;
}

}  // namespace

VolumeAccess look_up_volume(Environment& env, const Job& job) {
  const std::optional<Json> claim = env.get(kClaims, job.ns, job.pod_template.output_claim);
  const auto is_shared = [](const Json& mode) { return text_at(mode, "") == "ReadWriteMany"; };
  return !claim                                                                ? VolumeAccess::kMissing
         : std::ranges::any_of(at_path(*claim, "spec.accessModes"), is_shared) ? VolumeAccess::kShared
                                                                               : VolumeAccess::kSingleNode;
}

std::optional<ModelReader> look_up_reader(Environment& env, const Job& job) {
  const std::vector<Json> pods =
      env.list(kPods, {.ns = job.ns, .field_selector = "metadata.name=" + reader_name(job)}).items;
  return pods.empty() ? std::nullopt : std::optional(parse_reader(pods.front()));
}

Decision look_up_claims(Environment& env, const Job& job, std::vector<Pod> pods, Time now) {
  const auto read = [&](const DeviceClaim& claim) {
    return get_in_resource_api(env, claim.is_template ? "resourceclaimtemplates" : "resourceclaims", job.ns,
                               claim.name);
  };
  const auto is_gpu = [&](const std::string& name) {
    return !name.empty() && is_gpu_class(name, get_in_resource_api(env, "deviceclasses", "", name));
  };
  return count_claims({.now = now, .job = job, .nodes = {}, .pods = std::move(pods)}, {read, is_gpu});
}

bool has_whole_attempt(Environment& env, const Job& job, const std::set<std::string>& nodes) {
  std::vector<Pod> pods;
  for (const Json& pod :
       env.list(kPods, {.ns = job.ns, .label_selector = kJobLabel + ("=" + job.name)}).items)
    pods.push_back(parse_pod(pod));
  return members_hash(pods_by_rank(job, pods)) == job.status.members &&
         std::ranges::none_of(nodes, [&](const std::string& name) {
           return env.list(kNodes, {.field_selector = "metadata.name=" + name}).items.empty();
         });
}

std::vector<Event> restore_keys(Environment& env, const Job& job, const std::set<std::string>& names,
                                const std::string& key) {
  std::vector<Event> events;
  for (const std::string& name : names) {
    try {
      if (create_once(env, kSecrets, job.ns, key_secret_object(job, name, key)))
        events.push_back(
            {reasons::kKeyRestored, "the Secret " + name + " was gone, and has been made again"});
    } catch (const kube::ApiError& error) {
      if (!error.forbidden()) throw;  // a quota that is used up refuses even one that exists
    }
  }
  return events;
}

std::optional<Event> publish_hostfile(Environment& env, const Job& job, const std::string& text,
                                      bool is_new) {
  const Json object = hostfile_object(job, text);
  const std::string name = text_at(object, "metadata.name");
  try {
    const std::optional<Json> existing = env.get(kConfigMaps, job.ns, name);
    if (!existing) {
      env.create(kConfigMaps, job.ns, object);
    } else if (at_path(*existing, "metadata.labels").contains(kJobLabel)) {
      if (is_new || text_at(*existing, "data.hostfile") != text)
        env.merge_patch(kConfigMaps, job.ns, name, object);
    } else if (is_new) {
      return Event{reasons::kHostfileNotPublished,
                   "the ConfigMap " + name + " is somebody else's, and is left alone"};
    }
  } catch (const kube::ApiError& error) {
    // The ranks get their hostfile from the agents, so a quota on ConfigMaps need not hold up the job.
    if (!error.forbidden()) throw;
    if (is_new) return Event{reasons::kHostfileNotPublished, error.what()};
  }
  return std::nullopt;
}

}  // namespace deepscale::op
