#include "operator/policy/diagnose.h"

#include <algorithm>

#include "lib/base/format.h"
#include "operator/policy/moves.h"

namespace deepscale::op {
namespace {

constexpr Seconds kSchedulerPatience{10};
constexpr Seconds kShunFor{120};
// Both well before the job would fail for it.
constexpr Seconds kSpareErrorPatience{60};
constexpr Seconds kSpareStartPatience{900};

}  // namespace

Verdict diagnose(const Pod& pod, Plan& plan, const Observation& seen, bool any_answers) {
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
    return charge_restart(spec, plan.status.restarts, pod.node,
                          formatted("pod {} on {} ended: {}", pod.name, pod.node, pod.detail));
  }
  if (pod.node.empty() && !pod.is_over) return {};
  if (pod.state == Pod::State::kRejected || finds_no_node(pod, seen.now)) {
    shun(plan, pod.node, formatted("that did not take its pod ({})", pod.detail), seen.now);
    return uncounted(Cause::kNodeLost, "could not run there: " + pod.detail);
  }
  if (pod.planned_rank < 0 && pod.state == Pod::State::kWaiting &&
      seen.now - pod.starting_since > (has_start_error(pod) ? kSpareErrorPatience : kSpareStartPatience)) {
    shun(plan, pod.node, "on which a spare did not start", seen.now);
    return uncounted(Cause::kNodeLost, "did not start: " + pod.detail);
  }
  const Contact contact = contact_with(pod, seen);
  const bool is_silent =
      contact.silent_for >= std::max(spec.node_timeout, contact.status ? Seconds() : kFirstAnswerPatience);
  const bool node_is_down = !is_node_ready(pod, seen);
  if (!seen.nodes.contains(pod.node) || (is_silent && any_answers) ||
      (node_is_down && (is_silent || pod.state == Pod::State::kWaiting))) {
    return uncounted(Cause::kNodeLost, "was lost with its node");
  }
  return {};
}

bool reaches_any_agent(const Observation& seen) {
  return std::ranges::any_of(seen.contacts, [](const auto& entry) {
    return entry.second.status && entry.second.silent_for == Seconds::zero();
  });
}

void shun(Plan& plan, const std::string& node, const std::string& reason, Time now) {
  plan.shun[node] = {reason, now + kShunFor};
}

bool has_start_error(const Pod& pod) {
  return pod.state == Pod::State::kWaiting && !pod.reason.empty() && pod.reason != "ContainerCreating" &&
         pod.reason != "PodInitializing";
}

bool awaits_claim(const Pod& pod) {
  // The scheduler has no other way to say so.
  return pod.detail.find("unbound immediate PersistentVolumeClaims") != std::string::npos ||
         pod.detail.find("persistentvolumeclaim \"") != std::string::npos;
}

bool finds_no_node(const Pod& pod, Time now) {
  return pod.unschedulable_since && now - *pod.unschedulable_since > kSchedulerPatience && !awaits_claim(pod);
}

}  // namespace deepscale::op
