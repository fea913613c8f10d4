#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "lib/kube/api_error.h"
#include "lib/kube/watch_cache.h"
#include "tests/support/test_support.h"

namespace deepscale::kube {

inline const Resource kPods{"v1", "pods"};

/// The ApiError that the call throws, or one with code -1 if it throws none.
ApiError error_of(const std::function<void()>& call);

/// Notes what a WatchCache tells its owner. Changes read "+name", "~name" or "-name".
class Observer {
 public:
  /// The options with this observer's callbacks, and a short back-off.
  WatchCache::Options attach(WatchCache::Options options);

  std::vector<std::string> changes() const;
  std::vector<std::string> errors() const;

  /// The changes, once there are at least `count`.
  std::vector<std::string> await_changes(size_t count) const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> changes_;
  std::vector<std::string> errors_;
};

}  // namespace deepscale::kube
