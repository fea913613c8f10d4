#include "cli/remote/temporary_pod.h"

#include "cli/remote/terminal.h"
#include "lib/base/error.h"
#include "lib/base/format.h"

namespace deepscale::jobs {
namespace {

/// Those of commands that were killed have ended by themselves, but are still listed.
void remove_ended_volume_pods(Cluster& cluster, const std::string& ns) {
  for (const Json& pod : cluster.client().list(kPods, {ns, kVolumePodLabel, "status.phase=Succeeded"}).items)
    cluster.client().remove(kPods, ns, name_of(pod));
}

}  // namespace

AgentImage agent_image(Cluster& cluster, const std::string& given) {
  Json published;
  try {
    published = cluster.client().get(kConfigMaps, "kube-public", "deepscale").value_or(Json());
  } catch (const kube::ApiError& error) {
    if (!error.forbidden()) throw;
  }
  const Json defaults =
      Json::parse(text_at(published, "data.podDefaults"), nullptr, /*allow_exceptions=*/false);
  if (!given.empty()) return {given, "", defaults};
  if (const char* named = std::getenv("DEEPSCALE_IMAGE"); named != nullptr && *named != '\0')
    return {named, "", defaults};
  if (text_at(published, "data.trainerImage").empty()) {
    throw InputError(
        "a pod is needed to reach the volume, and the ConfigMap kube-public/deepscale, which names its "
        "image, cannot be read. Install or upgrade the chart, or set DEEPSCALE_IMAGE to the trainer's image");
  }
  return {text_at(published, "data.trainerImage"), text_at(published, "data.imagePullPolicy"), defaults};
}

TemporaryPod::TemporaryPod(Cluster& cluster, const std::string& ns, const VolumeLocation& location,
                           const TemporaryPodOptions& options)
    : cluster_(cluster) {
  const std::string claim = text_at(location.volume, "persistentVolumeClaim.claimName");
  if (!claim.empty() && !cluster.client().get(kClaims, ns, claim))
    throw InputError(formatted("there is no claim {} in the namespace {}. See `kubectl get pvc`", claim, ns));
  const Json manifest = volume_pod(location, agent_image(cluster, options.image), options.user);
  pod_ = cluster.client().create(kPods, ns, manifest);
  try {
    remove_ended_volume_pods(cluster, ns);
    await_running(options.longest_wait);
  } catch (...) {
    remove();
    throw;
  }
}

void TemporaryPod::await_running(std::chrono::seconds longest_wait) {
  const auto start = std::chrono::steady_clock::now();
  for (bool has_told = false;; cluster_.interrupt().sleep(Seconds(has_told ? 1 : 0.1))) {
    const std::optional<Json> now = cluster_.client().get(kPods, namespace_of(pod_), name_of(pod_));
    const auto [state, cause] =
        now ? readiness_of(*now) : Readiness{Readiness::State::kHopeless, "it was deleted"};
    if (state == Readiness::State::kRunning) return;
    const auto waited = std::chrono::steady_clock::now() - start;
    const bool gives_up = state == Readiness::State::kHopeless || waited > longest_wait;
    if (!gives_up && (has_told || waited < std::chrono::seconds(15))) continue;
    const std::string why =
        cause.empty() ? text_at(cluster_.last_warning(pod_), "message", "its image may still be on its way")
                      : cause;
    if (gives_up) throw InputError("the pod that is to reach the volume does not start: " + why);
    note(formatted("waiting for the pod {}, which is to reach the volume: {}", name_of(pod_), why));
    has_told = true;
  }
}

void TemporaryPod::remove() noexcept {
  try {
    cluster_.client().remove(kPods, namespace_of(pod_), name_of(pod_));
  } catch (const std::exception& error) {
    note(formatted("the pod {} is left to end by itself: {}", name_of(pod_), error.what()));
  }
}

}  // namespace deepscale::jobs
