#include "operator/controller/watches.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "operator/controller/resources.h"

namespace deepscale::op {
namespace {

constexpr int kNodesInAPage = 100;  // their image lists make them large

/// Whether only our routine write of the progress lies between the two.
bool has_only_progressed(const Json& before, const Json& after) {
  const auto is_same = [&](const char* path) { return at_path(before, path) == at_path(after, path); };
  return !is_same("status.progress") && is_same("status.phase") && is_same("metadata.generation");
}

/// Drops the image list and the heartbeat times, which are most of a Node and most of its changes.
Json trim_node(const Json& node) {
  Json conditions = Json::array();
  for (const Json& condition : at_path(node, "status.conditions")) {
    if (text_at(condition, "type") == "Ready")
      conditions.push_back({{"type", "Ready"}, {"status", condition["status"]}});
  }
  return {
      {"metadata",
       {{"name", at_path(node, "metadata.name")},
        {"labels", at_path(node, "metadata.labels")},
        {"deletionTimestamp", at_path(node, "metadata.deletionTimestamp")}}},
      {"spec",
       {{"taints", at_path(node, "spec.taints")}, {"unschedulable", at_path(node, "spec.unschedulable")}}},
      {"status", {{"allocatable", at_path(node, "status.allocatable")}, {"conditions", conditions}}}};
}

Json trim_other_pod(const Json& pod) {
  return {at_path(pod, "metadata.uid"), at_path(pod, "spec.nodeName"), pod_requests(at_path(pod, "spec"))};
}

std::set<std::string> namespaces_in(const Scope& scope) {
  return scope.namespaces.empty() ? std::set<std::string>{""}
                                  : std::set(scope.namespaces.begin(), scope.namespaces.end());
}

}  // namespace

Watches::Watches(kube::Client& client, const Scope& scope, std::function<void()> on_change)
    : on_change_(std::move(on_change)) {
  for (const std::string& ns : namespaces_in(scope.counts_all_pods ? Scope() : scope)) watch_pods(client, ns);
  watch_nodes(client);
  watch_priority_classes(client);
}

Watches::Watches(kube::Client& client, const Scope& scope, PodDefaults defaults,
                 std::function<void()> on_change)
    : defaults_(std::move(defaults)), on_change_(std::move(on_change)) {
  for (const std::string& ns : namespaces_in(scope)) watch_jobs(client, ns);
}

void Watches::watch_jobs(kube::Client& client, const std::string& ns) {
  watch(client, {.resource = kJobs,
                 .ns = ns,
                 .on_change =
                     [this](const Json* before, const Json* after) {
                       if (after == nullptr) {
                         queue([uid = text_at(*before, "metadata.uid")](ClusterState& state) {
                           state.remove_job(uid);
                         });
                       } else {
                         queue([this, job = *after](ClusterState& state) mutable {
                           if (!state.confirm_job(text_at(job, "metadata.uid"),
                                                  text_at(job, "metadata.resourceVersion")))
                             state.set_job(read_job(std::move(job), defaults_));
                         });
                       }
                       if (before == nullptr || after == nullptr || !has_only_progressed(*before, *after))
                         on_change_();
                     },
                 .tells_versions = true});
}

void Watches::watch_nodes(kube::Client& client) {
  watch(client, {.resource = kNodes,
                 .trim = trim_node,
                 .on_change =
                     [this](const Json* before, const Json* after) {
                       queue([node = parse_node(after == nullptr ? *before : *after),
                              is_gone = after == nullptr](ClusterState& state) mutable {
                         is_gone ? state.remove_node(node.name) : state.set_node(std::move(node));
                       });
                       on_change_();
                     },
                 .page_size = kNodesInAPage});
}

void Watches::watch_priority_classes(kube::Client& client) {
  watch(client, {.resource = kPriorityClasses, .on_change = [this](const Json* before, const Json* after) {
                   const Json& object = after == nullptr ? *before : *after;
                   const PriorityClass priority{integer_at(object, "value"),
                                                flag_at(object, "globalDefault")};
                   queue([name = text_at(object, "metadata.name"), priority,
                          is_gone = after == nullptr](ClusterState& state) {
                     is_gone ? state.remove_priority_class(name) : state.set_priority_class(name, priority);
                   });
                 }});
}

void Watches::watch_pods(kube::Client& client, const std::string& ns) {
  watch(client, {.resource = kPods,
                 .ns = ns,
                 .label_selector = kJobLabel,
                 .trim = trim_pod,
                 .on_change = [this](const Json* before, const Json* after) {
                   Pod pod = parse_pod(after == nullptr ? *before : *after);
                   pod.is_gone = after == nullptr;
                   queue([pod = std::move(pod)](ClusterState& state) mutable {
                     state.set_pod(std::move(pod), std::chrono::system_clock::now());
                   });
                   on_change_();
                 }});
  // Of all other pods only the room that they take matters.
  watch(client, {.resource = kPods,
                 .ns = ns,
                 .label_selector = std::string("!") + kJobLabel,
                 .field_selector = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed",
                 .trim = trim_other_pod,
                 .on_change = [this](const Json* before, const Json* after) {
                   const Json& pod = after == nullptr ? *before : *after;
                   queue([uid = pod[0].get<std::string>(), occupant = Occupant{pod[1], pod[2]},
                          is_gone = after == nullptr](ClusterState& state) mutable {
                     is_gone ? state.remove_occupant(uid) : state.set_occupant(uid, std::move(occupant));
                   });
                 }});
}

void Watches::watch(kube::Client& client, kube::WatchCache::Options options) {
  const size_t index = caches_.size();
  unlisted_[index] = options.ns;
  awaited_.insert(index);
  options.on_error = [this, index, is_of_one_namespace = !options.ns.empty()](const std::string& problem) {
    spdlog::warn("{}", problem);
    if (is_of_one_namespace) queue([this, index](ClusterState&) { awaited_.erase(index); });
  };
  options.on_synced = [this, index] {
    queue([this, index](ClusterState&) {
      unlisted_.erase(index);
      awaited_.erase(index);
    });
    on_change_();
  };
  caches_.push_back(std::make_unique<kube::WatchCache>(client, std::move(options)));
}

void Watches::queue(Change change) {
  const std::scoped_lock lock(mutex_);
  changes_.push_back(std::move(change));
}

bool Watches::apply_to(ClusterState& state) {
  std::unique_lock lock(mutex_);
  std::vector<Change> changes = std::exchange(changes_, {});
  lock.unlock();
  for (Change& change : changes) std::exchange(change, nullptr)(state);
  return awaited_.empty();
}

bool Watches::has_listed(const std::string& ns) const {
  return std::ranges::none_of(unlisted_, [&](const auto& each) { return each.second == ns; });
}

}  // namespace deepscale::op
