#include "operator/loop/watches.h"

#include <spdlog/spdlog.h>

#include "operator/loop/resources.h"

namespace deepscale::op {
namespace {

Json without_managed_fields(Json object) {
  object["metadata"].erase("managedFields");
  return object;
}

/// Drops the image list and the heartbeat times, which are most of a Node and most of its changes.
Json trim_node(const Json& node) {
  Json conditions = Json::array();
  for (const Json& condition : at_path(node, "status.conditions")) {
    if (text_at(condition, "type") == "Ready")
      conditions.push_back({{"type", "Ready"}, {"status", condition["status"]}});
  }
  return {
      {"metadata", {{"name", at_path(node, "metadata.name")}, {"labels", at_path(node, "metadata.labels")}}},
      {"spec",
       {{"taints", at_path(node, "spec.taints")}, {"unschedulable", at_path(node, "spec.unschedulable")}}},
      {"status", {{"allocatable", at_path(node, "status.allocatable")}, {"conditions", conditions}}}};
}

Json trim_other_pod(const Json& pod) {
  return {at_path(pod, "metadata.uid"), at_path(pod, "spec.nodeName"), pod_requests(at_path(pod, "spec"))};
}

}  // namespace

Watches::Watches(kube::Client& client, PodDefaults defaults, std::function<void()> on_change)
    : defaults_(std::move(defaults)), on_change_(std::move(on_change)) {
  watch(client,
        {.resource = kJobs,
         .trim = without_managed_fields,
         .on_change = [this](const Json* before, const Json* after) {
           if (after == nullptr) {
             queue([uid = text_at(*before, "metadata.uid")](ClusterState& state) { state.remove_job(uid); });
           } else {
             queue([job = read_job(*after, defaults_)](ClusterState& state) { state.set_job(job); });
           }
           on_change_();
         }});
  watch(client,
        {.resource = kNodes, .trim = trim_node, .on_change = [this](const Json* before, const Json* after) {
           const Node node = parse_node(after == nullptr ? *before : *after);
           queue([node, is_gone = after == nullptr](ClusterState& state) {
             is_gone ? state.remove_node(node.name) : state.set_node(node);
           });
           on_change_();
         }});
  watch(client,
        {.resource = kPods,
         .label_selector = kJobLabel,
         .trim = without_managed_fields,
         .on_change = [this](const Json* before, const Json* after) {
           Pod pod = parse_pod(after == nullptr ? *before : *after);
           pod.is_gone = after == nullptr;
           queue([pod](ClusterState& state) { state.set_pod(pod, std::chrono::system_clock::now()); });
           on_change_();
         }});
  watch(client, {.resource = kPriorityClasses, .on_change = [this](const Json* before, const Json* after) {
                   const Json& object = after == nullptr ? *before : *after;
                   const PriorityClass priority{integer_at(object, "value"),
                                                flag_at(object, "globalDefault")};
                   queue([name = text_at(object, "metadata.name"), priority,
                          is_gone = after == nullptr](ClusterState& state) {
                     is_gone ? state.remove_priority_class(name) : state.set_priority_class(name, priority);
                   });
                 }});
  // Of all other pods only the room that they take matters.
  watch(client, {.resource = kPods,
                 .label_selector = std::string("!") + kJobLabel,
                 .field_selector = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed",
                 .trim = trim_other_pod,
                 .on_change = [this](const Json* before, const Json* after) {
                   queue([pod = after == nullptr ? *before : *after,
                          is_gone = after == nullptr](ClusterState& state) {
                     is_gone ? state.remove_occupant(pod[0]) : state.set_occupant(pod[0], {pod[1], pod[2]});
                   });
                 }});
}

void Watches::watch(kube::Client& client, kube::WatchCache::Options options) {
  options.on_error = [kind = options.resource.plural](const std::string& problem) {
    spdlog::warn("watching {}: {}", kind, problem);
  };
  options.on_synced = [this] {
    queue([this](ClusterState&) { ++synced_; });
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
  const std::vector<Change> changes = std::exchange(changes_, {});
  lock.unlock();
  for (const Change& change : changes) change(state);
  return synced_ == caches_.size();
}

}  // namespace deepscale::op
