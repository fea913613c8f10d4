#include "operator/policy/decision.h"

#include <algorithm>

#include "lib/base/text.h"

namespace deepscale::op {
namespace {

constexpr size_t kLongestMessage = 2000;
constexpr Seconds kNodeBackoff{120};

}  // namespace

void Decision::set_phase(Phase phase, Reason why, const std::string& message) {
  status.phase = phase;
  status.message = shorten(message, kLongestMessage);
  reason = why;
}

void Decision::wait(Reason why, const std::string& message, Phase phase) {
  set_phase(is_recovering() ? Phase::kRecovering : phase, why, message);
}

void Decision::end_attempt(Phase phase, Reason why, const std::string& message) {
  set_phase(phase, why, message);
  status.members.clear();
  status.finished_nodes.clear();
  status.nodes = 0;
  status.spares = 0;
  status.stopping.reset();
}

void Decision::delete_pod(const Pod& pod, bool may_save) {
  if (!pod.is_gone && !pod.deadline) pods.remove.push_back({pod.name, pod.uid, may_save});
}

void Decision::delete_all_pods(const Observation& seen, bool may_save) {
  for (const Pod& pod : seen.pods) {
    if (!seen.keeps(pod)) continue;
    delete_pod(pod, may_save);
    status.pod_generation = std::max(status.pod_generation, pod.generation + 1);
  }
}

void Decision::back_off_from(const std::string& node, const std::string& why, Time now) {
  nodes.backoffs[node] = {why, now + kNodeBackoff};
}

void Decision::announce(const Observation& seen) {
  update_conditions(status, reason.name, seen.now);
  if (status.message.empty() || status.message == seen.job.status.message) return;
  if (std::ranges::count(events, status.message, &Event::message) == 0)
    events.push_back({reason, status.message});
}

}  // namespace deepscale::op
