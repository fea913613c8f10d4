#include "operator/policy/expiry.h"

namespace deepscale::op {
namespace {

// Long enough for agents to exit and their pods to show it.
constexpr Seconds kExitPatience{15};

}  // namespace

void expire(Decision& decision, const Observation& seen) {
  const Seconds since_finish = seen.now - decision.status.finish_time();
  decision.agents.endpoints.clear();
  decision.agents.directive = {.kind = Directive::Kind::kExit,
                               .exit_code = decision.status.phase == Phase::kSucceeded ? 0 : 1};
  for (const Pod& pod : seen.pods) {
    if (!seen.keeps(pod) || pod.is_over) continue;
    if (pod.state == Pod::State::kRunning) decision.agents.endpoints.push_back(pod.agent());
    if (pod.state == Pod::State::kWaiting || since_finish > kExitPatience) decision.delete_pod(pod, false);
  }
  decision.objects.delete_job = seen.job.ttl && since_finish >= *seen.job.ttl;
}

}  // namespace deepscale::op
