#pragma once

#include <atomic>
#include <thread>

#include "lib/base/clock.h"
#include "trainer-image/agent/state/agent_state.h"
#include "trainer-image/agent/state/options.h"

namespace deepscale::agent {

/// The agent's outgoing calls. It reports each piece of news until the operator takes it, and probes the
/// next agent in rank order, so that the operator need not probe them all.
class Heartbeat {
 public:
  Heartbeat(const Options& options, AgentState& agent_state);

  Seconds neighbour_silent_for() const { return Seconds(neighbour_silent_for_.load()); }

 private:
  void report_news(const std::stop_token& stop);
  void watch_neighbour(const std::stop_token& stop);
  bool report(const AgentState::View& view, const std::string& pod_uid) const;

  const Options& options_;
  AgentState& agent_state_;
  std::atomic<double> neighbour_silent_for_ = 0;
  std::jthread reporter_;
  std::jthread watcher_;
};

}  // namespace deepscale::agent
