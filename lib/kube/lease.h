#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "lib/base/clock.h"
#include "lib/kube/client.h"

namespace deepscale::kube {

/// Competes for a Lease for as long as it lives, and hands it on when it is destroyed. Thread-safe.
///
/// No clocks need agree: another holder's lease runs out a duration after we last saw it change, and ours,
/// as far as `term` tells, well before others may think so. It does not fence a process that is paused
/// between asking and acting.
class Lease {
 public:
  struct Options {
    std::string ns;
    std::string name;
    std::string holder;  ///< Unique to this process.
    std::chrono::seconds duration{10};
    std::function<void()> on_change;  ///< When a term begins or ends. Both run on another thread.
    std::function<void(const std::string& problem)> on_error;
  };

  Lease(Config config, Options options);

  /// 0 unless it is held. A lease that lapsed and was won again has a higher number.
  int64_t term() const;

  /// Whether the API server has shown the lease, to whomever it belongs.
  bool is_known() const;

 private:
  using Clock = std::chrono::steady_clock;

  void compete(const std::stop_token& stop);
  void try_to_hold();
  void write(Json lease, const std::string& holder);

  Options options_;
  Client client_;
  Json seen_;
  Clock::time_point seen_since_;
  mutable std::mutex mutex_;
  std::condition_variable_any stopped_;
  bool is_known_ = false;
  int64_t term_ = 0;
  Clock::time_point held_until_;
  std::jthread thread_;
};

}  // namespace deepscale::kube
