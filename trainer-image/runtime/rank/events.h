#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "lib/recovery/rank_protocol.h"

namespace deepscale {

/// Tells the agent that started this rank, if one did, how training goes. Any thread may call it.
class Events {
 public:
  explicit Events(bool tells_agent = true);

  void progress(const Progress& progress) const;
  /// An OnProgress. Rank 0 also prints a line now and then, if the work lasts.
  void working(std::string_view doing, int64_t done, int64_t total) const;
  /// Tells of a store that fails, which is no hang.
  void waiting(std::string_view problem) const;
  void error(const std::string& message) const;

 private:
  void send(const std::string& line) const;

  int descriptor_;  // -1 without an agent
  bool prints_;
  mutable std::mutex mutex_;
  mutable std::chrono::steady_clock::time_point sent_;
  mutable std::chrono::steady_clock::time_point next_warning_;
  mutable std::map<std::string, std::chrono::steady_clock::time_point> next_lines_;  // by kind of work
};

/// Makes this process as patient with an object store as a job must be, and has it tell `events` meanwhile.
void wait_for_stores(const std::shared_ptr<const Events>& events);

}  // namespace deepscale
