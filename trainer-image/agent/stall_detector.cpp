#include "trainer-image/agent/stall_detector.h"

#include <unistd.h>

#include "trainer-image/agent/stuck_ranks.h"

namespace deepscale::agent {
namespace {

constexpr std::chrono::milliseconds kBetweenChecks{500};
constexpr Seconds kQuietAfter{1};
// Each costs a timeout in every round, and two tell a node that is cut off from its peers.
constexpr size_t kMostUnheard = 2;

}  // namespace

StallDetector::StallDetector(const Options& options, AgentState& agent_state)
    : options_(options),
      agent_state_(agent_state),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void StallDetector::run(const std::stop_token& stop) {
  int attempt = 0;
  std::string stuck_before;
  while (true) {
    const AgentState::View view = agent_state_.view_after(kBetweenChecks, stop);
    if (stop.stop_requested()) return;
    if (!view.assignment) continue;
    if (std::exchange(attempt, view.assignment->attempt) != view.assignment->attempt) {
      unheard_since_.clear();
      turn_ = 0;
    }
    const bool is_quiet = view.status.quiet_for >= kQuietAfter;
    has_heard_any_ = has_heard_any_ || view.status.hears_next;
    is_quiet ? probe_peers(view.assignment->hosts) : unheard_since_.clear();

    // Any process waits for its disk now and then, so it takes two looks.
    const std::string stuck = is_quiet ? find_stuck_rank(getpid()) : "";
    const bool is_confirmed = std::exchange(stuck_before, stuck) == stuck;
    // An agent that has never reached another may be behind a network policy that lets the ranks through.
    std::map<std::string, Seconds> unheard;
    for (const auto& [rank, since] : unheard_since_) {
      if (has_heard_any_) unheard[view.assignment->hosts[rank].pod_uid] = Clock::now() - since;
    }
    agent_state_.set_findings(attempt, is_confirmed ? stuck : "", unheard);
  }
}

void StallDetector::probe_peers(const std::vector<Endpoint>& hosts) {
  if (hosts.size() < 2) return;
  const size_t own = options_.node_rank_among(hosts);
  std::map<size_t, Clock::time_point> asked = unheard_since_;
  if (asked.size() < kMostUnheard)
    asked.emplace((own + 1 + turn_++ % (hosts.size() - 1)) % hosts.size(), Clock::now());
  for (const auto& [rank, since] : asked) {
    if (rpc::call(hosts[rank], options_.job, rpc::Inquiry{})) {
      has_heard_any_ = true;
      unheard_since_.erase(rank);
    } else {
      unheard_since_.emplace(rank, since);
    }
  }
}

}  // namespace deepscale::agent
