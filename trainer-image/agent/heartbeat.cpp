#include "trainer-image/agent/heartbeat.h"

namespace deepscale::agent {
namespace {

constexpr std::chrono::milliseconds kInterval{500};

}  // namespace

Heartbeat::Heartbeat(const Options& options, AgentState& agent_state)
    : options_(options),
      agent_state_(agent_state),
      reporter_([this](const std::stop_token& stop) { report_news(stop); }),
      watcher_([this](const std::stop_token& stop) { watch_neighbour(stop); }) {}

bool Heartbeat::report(const AgentState::View& view, const std::string& pod_uid) const {
  return view.report_to && rpc::call(*view.report_to, options_.job, rpc::Report{pod_uid});
}

void Heartbeat::report_news(const std::stop_token& stop) {
  int64_t taken = 0;
  int64_t tried = 0;
  while (!stop.stop_requested()) {
    const AgentState::View view = agent_state_.await_news(tried, kInterval, stop);
    tried = view.news;
    if (view.news > taken && report(view, options_.self.pod_uid)) taken = view.news;
  }
}

void Heartbeat::watch_neighbour(const std::stop_token& stop) {
  auto heard = std::chrono::steady_clock::now();
  while (true) {
    const AgentState::View view = agent_state_.view_after(kInterval, stop);
    if (stop.stop_requested()) return;
    bool is_silent = false;
    if (view.assignment && view.assignment->hosts.size() > 1) {
      const std::vector<Endpoint>& hosts = view.assignment->hosts;
      const size_t own = options_.node_rank_among(hosts);
      const Endpoint& neighbour = hosts[(own + 1) % hosts.size()];
      const auto next = rpc::status_in(rpc::call(neighbour, options_.job, rpc::Inquiry{}));
      agent_state_.note_next(view.assignment->attempt, next);
      // One that has finished is free to go.
      is_silent = !next && view.status.finished_after == 0;
      if (is_silent) report(view, neighbour.pod_uid);
    }
    const auto now = std::chrono::steady_clock::now();
    if (!is_silent) heard = now;
    neighbour_silent_for_ = Seconds(now - heard).count();
  }
}

}  // namespace deepscale::agent
