#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "lib/rpc/messages.h"

namespace deepscale::agent {

/// Where node 0 keeps the other nodes' briefings, until they call for them. Thread-safe, and does no I/O.
///
/// Since they fetch them, no call that an agent receives can choose what it runs.
class BriefingDesk {
 public:
  /// Drops those of earlier attempts.
  void post(int attempt, const std::string& address, const rpc::Briefing& briefing) {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(attempt_, attempt) != attempt) briefings_.clear();
    briefings_[address] = briefing;
  }

  std::optional<rpc::Briefing> find(const rpc::BriefingRequest& request) const {
    const std::scoped_lock lock(mutex_);
    const auto found = briefings_.find(request.address);
    if (request.attempt != attempt_ || found == briefings_.end()) return std::nullopt;
    return found->second;
  }

 private:
  mutable std::mutex mutex_;
  int attempt_ = 0;
  std::map<std::string, rpc::Briefing> briefings_;
};

}  // namespace deepscale::agent
