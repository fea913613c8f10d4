#pragma once

#include <thread>

#include "trainer-image/agent/state/agent_state.h"
#include "trainer-image/agent/state/options.h"

namespace deepscale::agent {

/// Halts the ranks of a node that is cut off, before their replacements start. isolation.h says when.
class Tether {
 public:
  Tether(const Options& options, AgentState& agent_state);

 private:
  void keep_searching(const std::stop_token& stop);
  void search(const AgentState::View& view);
  /// A search blocks for seconds, so the time is kept by another thread.
  void keep_time(const std::stop_token& stop);
  void halt_those_before(const Directive& assignment) const;

  const Options& options_;
  AgentState& agent_state_;
  bool has_reached_api_server_ = false;
  std::jthread searcher_;
  std::jthread timekeeper_;
};

}  // namespace deepscale::agent
