#include "trainer-image/agent/self_fencing.h"

#include <algorithm>

#include "lib/rpc/connect.h"

namespace deepscale::agent {
namespace {

constexpr std::chrono::milliseconds kBetweenChecks{200};
constexpr std::chrono::seconds kBetweenFirstTries{10};

}  // namespace

Tether::Tether(const Options& options, AgentState& agent_state)
    : options_(options),
      agent_state_(agent_state),
      searcher_([this](const std::stop_token& stop) { keep_searching(stop); }),
      timekeeper_([this](const std::stop_token& stop) { keep_time(stop); }) {}

void Tether::keep_searching(const std::stop_token& stop) {
  std::chrono::steady_clock::time_point next_try;
  while (!stop.stop_requested()) {
    if (const auto now = std::chrono::steady_clock::now();
        options_.api_server && !has_reached_api_server_ && now >= next_try) {
      has_reached_api_server_ = rpc::is_any_within_reach({*options_.api_server});
      next_try = now + kBetweenFirstTries;
    }
    const AgentState::View view = agent_state_.await_news(INT64_MAX, kBetweenChecks, stop);
    if (!stop.stop_requested() && choose_course(view.isolation, view.status) != Course::kGoOn) search(view);
  }
}

void Tether::search(const AgentState::View& view) {
  if (!view.report_to) return;
  const int attempt = view.status.attempt;
  const auto answer = rpc::call(*view.report_to, options_.job, rpc::Report{options_.self.pod_uid});
  if (answer && answer->get<rpc::Receipt>().ended_attempt >= attempt) {
    agent_state_.halt(attempt, "the operator has ended this attempt");
    return;
  }
  // The silence of an API server that a network policy has always kept from this pod proves nothing.
  const auto is_network_sound = [&] {
    return !options_.api_server || !has_reached_api_server_ ||
           rpc::is_any_within_reach({*view.report_to, *options_.api_server});
  };
  agent_state_.note_search(attempt,
                           answer || (is_on_its_own(view.isolation, view.status) && is_network_sound()));
}

void Tether::keep_time(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const AgentState::View view = agent_state_.await_news(INT64_MAX, kBetweenChecks, stop);
    if (!view.assignment || choose_course(view.isolation, view.status) != Course::kHalt) continue;
    agent_state_.halt(view.status.attempt, "this node is cut off, and the job may go on without it");
    halt_those_before(*view.assignment);
  }
}

/// Nodes that are cut off together confirm each other, except the last in rank order. Each would see the next
/// one halt, but in a whole rack that takes too long.
void Tether::halt_those_before(const Directive& assignment) const {
  const std::vector<Endpoint>& hosts = assignment.hosts;
  const size_t own = std::ranges::find(hosts, options_.self.pod_uid, &Endpoint::pod_uid) - hosts.begin();
  const rpc::Inquiry halt{Directive{Directive::Kind::kHalt, assignment.attempt}};
  for (size_t back = 1; back < hosts.size(); ++back) {
    if (!rpc::call(hosts[(own + hosts.size() - back) % hosts.size()], options_.job, halt)) return;
  }
}

}  // namespace deepscale::agent
