#include "operator/policy/graceful_stop.h"

#include <algorithm>

namespace deepscale::op {

void stop_gracefully(Decision& decision, const Observation& seen, const Attempt& attempt,
                     const Verdict& verdict) {
  JobStatus& status = decision.status;
  // Only on an eviction does a kubelet stand waiting.
  const Seconds grace = seen.job.pod_template.grace;
  Time deadline =
      seen.now +
      (verdict.cause == Cause::kEvicted ? grace : std::max(grace, seen.job.spec.recovery.hang_timeout));
  if (status.stopping) deadline = std::min(deadline, status.stopping->deadline);
  status.stopping = {verdict.cause, verdict.node, verdict.message, deadline};
  decision.set_phase(status.phase, reasons::kSaving, "saving, because " + verdict.message);
  direct_members(decision, seen, attempt);
  decision.agents.directive = {Directive::Kind::kSave, status.attempt};
}

}  // namespace deepscale::op
