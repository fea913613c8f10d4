#pragma once

#include <thread>

#include "agent/board.h"
#include "agent/options.h"

namespace deepscale::agent {

/// While the ranks are quiet, looks for the reason: one that is stuck, or agents that cannot be reached from
/// here. It asks one more of them in each round, and again those that did not answer.
class Detective {
 public:
  Detective(const Options& options, Board& board);

 private:
  using Clock = std::chrono::steady_clock;

  void investigate(const std::stop_token& stop);
  void call_around(const std::vector<Endpoint>& hosts);

  const Options& options_;
  Board& board_;
  size_t turn_ = 0;
  bool has_heard_any_ = false;
  std::map<size_t, Clock::time_point> unheard_since_;  // by node rank
  std::jthread thread_;
};

}  // namespace deepscale::agent
