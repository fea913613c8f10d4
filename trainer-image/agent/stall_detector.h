#pragma once

#include <thread>

#include "trainer-image/agent/state/agent_state.h"
#include "trainer-image/agent/state/options.h"

namespace deepscale::agent {

/// While the ranks are quiet, looks for the reason: one that is stuck, or agents that cannot be reached from
/// here. It asks one more of them in each round, and again those that did not answer.
class StallDetector {
 public:
  StallDetector(const Options& options, AgentState& agent_state);

 private:
  using Clock = std::chrono::steady_clock;

  void run(const std::stop_token& stop);
  void probe_peers(const std::vector<Endpoint>& hosts);

  const Options& options_;
  AgentState& agent_state_;
  size_t turn_ = 0;
  bool has_heard_any_ = false;
  std::map<size_t, Clock::time_point> unheard_since_;  // by node rank
  std::jthread thread_;
};

}  // namespace deepscale::agent
