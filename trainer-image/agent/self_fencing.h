#pragma once

#include <thread>

#include "trainer-image/agent/state/agent_state.h"
#include "trainer-image/agent/state/options.h"

namespace deepscale::agent {

/// Halts the ranks of a node that is cut off, before their replacements start. isolation.h says when.
class SelfFencing {
 public:
  SelfFencing(const Options& options, AgentState& agent_state);

 private:
  void keep_probing(const std::stop_token& stop);
  void probe(const AgentState::View& view);
  /// A probe blocks for seconds, so the time is kept by another thread.
  void watch_deadline(const std::stop_token& stop);
  void halt_those_before(const Directive& assignment) const;

  const Options& options_;
  AgentState& agent_state_;
  bool has_reached_api_server_ = false;
  std::jthread prober_;
  std::jthread watchdog_;
};

}  // namespace deepscale::agent
