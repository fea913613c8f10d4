#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "lib/kube/watch_cache.h"
#include "operator/controller/scope.h"
#include "operator/state/cluster_state.h"

namespace deepscale::op {

/// Watches some kinds of objects, and queues what changes for the one thread that owns the ClusterState.
class Watches {
 public:
  /// Of nodes, pods and priority classes. `on_change` is called, from other threads, for changes that should
  /// not wait for the next tick.
  Watches(kube::Client& client, const Scope& scope, std::function<void()> on_change);
  /// Of jobs.
  Watches(kube::Client& client, const Scope& scope, PodDefaults defaults, std::function<void()> on_change);

  /// Applies the queued changes. Returns false until they include the first list of every kind. It does not
  /// wait for a single namespace whose list has failed, since that may have been deleted with its Role.
  bool apply_to(ClusterState& state);

  /// Whether the changes that were applied include that namespace's.
  bool has_listed(const std::string& ns) const;

 private:
  using Change = std::function<void(ClusterState&)>;

  // An empty `ns` stands for all.
  void watch_jobs(kube::Client& client, const std::string& ns);
  void watch_pods(kube::Client& client, const std::string& ns);
  void watch_nodes(kube::Client& client);
  void watch_priority_classes(kube::Client& client);
  void watch(kube::Client& client, kube::WatchCache::Options options);
  void queue(Change change);

  PodDefaults defaults_;
  std::function<void()> on_change_;
  std::mutex mutex_;
  std::vector<Change> changes_;
  // By index in caches_: the namespace of each that lacks its first list, and those that are waited for.
  std::map<size_t, std::string> unlisted_;
  std::set<size_t> awaited_;
  std::vector<std::unique_ptr<kube::WatchCache>> caches_;
};

}  // namespace deepscale::op
