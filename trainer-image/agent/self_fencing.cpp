#include "trainer-image/agent/self_fencing.h"

#include "lib/rpc/connect.h"

namespace deepscale::agent {
namespace {

constexpr std::chrono::milliseconds kBetweenFencingChecks{200};
constexpr std::chrono::seconds kBetweenFirstTries{10};

}  // namespace

SelfFencing::SelfFencing(const Options& options, AgentState& agent_state)
    : options_(options),
      agent_state_(agent_state),
      prober_([this](const std::stop_token& stop) { keep_probing(stop); }),
      watchdog_([this](const std::stop_token& stop) { watch_deadline(stop); }) {}

void SelfFencing::keep_probing(const std::stop_token& stop) {
  std::chrono::steady_clock::time_point next_try;
  while (!stop.stop_requested()) {
    if (const auto now = std::chrono::steady_clock::now();
        options_.api_server && !has_reached_api_server_ && now >= next_try) {
      has_reached_api_server_ = rpc::is_any_within_reach({*options_.api_server});
      next_try = now + kBetweenFirstTries;
    }
    const AgentState::View view = agent_state_.view_after(kBetweenFencingChecks, stop);
    if (!stop.stop_requested() &&
        choose_fencing_action(view.isolation, view.status) != FencingAction::kContinue)
      probe(view);
  }
}

void SelfFencing::probe(const AgentState::View& view) {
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
  agent_state_.note_probe(attempt,
                          answer || (is_on_its_own(view.isolation, view.status) && is_network_sound()));
}

void SelfFencing::watch_deadline(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const AgentState::View view = agent_state_.view_after(kBetweenFencingChecks, stop);
    if (!view.assignment || choose_fencing_action(view.isolation, view.status) != FencingAction::kHalt)
      continue;
    agent_state_.halt(view.status.attempt, "this node is cut off, and the job may go on without it");
    halt_those_before(*view.assignment);
  }
}

/// Nodes that are cut off together confirm each other, except the last in rank order. Each would see the next
/// one halt, but in a whole rack that takes too long.
void SelfFencing::halt_those_before(const Directive& assignment) const {
  const std::vector<Endpoint>& hosts = assignment.hosts;
  const size_t own = options_.node_rank_among(hosts);
  const rpc::Inquiry halt{Directive{Directive::Kind::kHalt, assignment.attempt}};
  for (size_t back = 1; back < hosts.size(); ++back) {
    if (!rpc::call(hosts[(own + hosts.size() - back) % hosts.size()], options_.job, halt)) return;
  }
}

}  // namespace deepscale::agent
