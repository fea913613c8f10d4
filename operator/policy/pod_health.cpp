#include "operator/policy/pod_health.h"

#include <algorithm>

#include "lib/base/format.h"

namespace deepscale::op {
namespace {

// Both well before the job would fail for it.
constexpr Seconds kSpareErrorPatience{60};
constexpr Seconds kSpareStartPatience{900};

}  // namespace

Verdict diagnose(Decision& decision, const Observation& seen, const Pod& pod, bool any_answers) {
  const RecoverySpec& spec = seen.job.spec.recovery;
  const auto uncounted = [&](Cause cause, const std::string& why) {
    return Verdict{Verdict::Kind::kRestart, formatted("pod {} on {} {}", pod.name, pod.node, why), cause,
                   pod.node};
  };
  if (pod.is_gone || pod.deadline || (pod.is_over && pod.is_disrupted))
    return uncounted(Cause::kEvicted, "was removed");
  if (pod.reason == "StartError" && pod.detail.find("deepscale-agent") != std::string::npos) {
    return {Verdict::Kind::kFail,
            "spec.template: the image cannot run /opt/deepscale/bin/deepscale-agent. Build it on the "
            "trainer's image, or leave the image out. " +
                pod.detail};
  }
  if (pod.state == Pod::State::kEnded) {
    return charge_restart(spec, decision.status.restarts, pod.node,
                          formatted("pod {} on {} ended: {}", pod.name, pod.node, pod.detail));
  }
  if (pod.node.empty() && !pod.is_over) return {};
  if (pod.state == Pod::State::kRejected || pod.is_unschedulable(seen.now)) {
    decision.back_off_from(pod.node, formatted("that did not take its pod ({})", pod.detail), seen.now);
    return uncounted(Cause::kNodeLost, "could not run there: " + pod.detail);
  }
  if (pod.planned_rank < 0 && pod.state == Pod::State::kWaiting &&
      seen.now - pod.starting_since > (pod.has_start_error() ? kSpareErrorPatience : kSpareStartPatience)) {
    decision.back_off_from(pod.node, "on which a spare did not start", seen.now);
    return uncounted(Cause::kNodeLost, "did not start: " + pod.detail);
  }
  const Contact contact = seen.contact_with(pod);
  const bool is_silent =
      contact.silent_for >= std::max(spec.node_timeout, contact.status ? Seconds() : kFirstAnswerPatience);
  const bool node_is_down = !seen.is_node_ready(pod);
  if (!seen.nodes.contains(pod.node) || (is_silent && any_answers) ||
      (node_is_down && (is_silent || pod.state == Pod::State::kWaiting))) {
    return uncounted(Cause::kNodeLost, "was lost with its node");
  }
  return {};
}

}  // namespace deepscale::op
