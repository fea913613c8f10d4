#include "operator/policy/fencing.h"

#include <algorithm>

namespace deepscale::op {

std::vector<const Pod*> find_predecessors(const Observation& seen) {
  std::vector<const Pod*> found;
  for (const Pod& pod : seen.pods) {
    if (!seen.keeps(pod) && !pod.is_gone && pod.state == Pod::State::kRunning && seen.is_node_ready(pod) &&
        pod.deadline.value_or(Time::max()) > seen.now) {
      found.push_back(&pod);
    }
  }
  return found;
}

bool may_still_save(const Pod& predecessor, const Observation& seen) {
  return seen.contact_with(predecessor).call_error != CallError::kNoAgent;
}

std::optional<Seconds> halt_after(const JobSpec& spec) {
  return spec.work.is_own_program ? std::optional(spec.recovery.node_timeout) : std::nullopt;
}

bool may_be_writing_unseen(const Observation& seen) {
  const std::optional<Seconds> limit = halt_after(seen.job.spec);
  if (!limit) return false;
  return std::ranges::any_of(seen.pods, [&](const Pod& pod) {
    if (pod.job_uid != seen.job.uid || seen.keeps(pod) || pod.state != Pod::State::kRunning) return false;
    // A silent pod is deleted once the limit is over, and its deadline is a second after that.
    if (pod.deadline && std::chrono::abs(seen.now - *pod.deadline) < kSelfHaltMargin - Seconds(1))
      return true;
    // One that was given up for another reason may have its whole limit before it.
    return std::ranges::any_of(seen.job.status.recoveries, [&](const Recovery& fault) {
      const Cause cause = cause_named(fault.cause);
      return (cause == Cause::kNodeLost || cause == Cause::kEvicted) && fault.node == pod.node &&
             seen.now < fault.time + *limit + kSelfHaltMargin;
    });
  });
}

}  // namespace deepscale::op
