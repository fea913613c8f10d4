#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "kube/watch_cache.h"
#include "operator/loop/cluster_state.h"

namespace deepscale::op {

/// Watches jobs, nodes, pods and priority classes, and queues what changes for the one thread that owns the
/// ClusterState.
class Watches {
 public:
  /// `on_change` is called, from other threads, for changes that should not wait for the next tick.
  Watches(kube::Client& client, PodDefaults defaults, std::function<void()> on_change);

  /// Applies the queued changes. Returns false until they include the first list of every kind.
  bool apply_to(ClusterState& state);

 private:
  using Change = std::function<void(ClusterState&)>;

  void watch(kube::Client& client, kube::WatchCache::Options options);
  void queue(Change change);

  PodDefaults defaults_;
  std::function<void()> on_change_;
  std::mutex mutex_;
  std::vector<Change> changes_;
  size_t synced_ = 0;
  std::vector<std::unique_ptr<kube::WatchCache>> caches_;
};

}  // namespace deepscale::op
