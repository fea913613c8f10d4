#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "lib/rpc/messages.h"

namespace deepscale::agent {

/// Where node 0 keeps the other nodes' LaunchInfo, until they call for them. Thread-safe, and does no I/O.
///
/// Since they fetch them, no call that an agent receives can choose what it runs.
class LaunchInfoStore {
 public:
  /// Drops those of earlier attempts.
  void put(int attempt, const std::string& address, const rpc::LaunchInfo& info) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(attempt_, attempt) != attempt) by_address_.clear();
    by_address_[address] = info;
  }

  std::optional<rpc::LaunchInfo> find(const rpc::LaunchInfoRequest& request) const {
    const std::scoped_lock lock(mutex_);
    const auto found = by_address_.find(request.address);
    if (request.attempt != attempt_ || found == by_address_.end()) return std::nullopt;
    return found->second;
  }

 private:
  mutable std::mutex mutex_;
  int attempt_ = 0;
  std::map<std::string, rpc::LaunchInfo> by_address_;
};

}  // namespace deepscale::agent
