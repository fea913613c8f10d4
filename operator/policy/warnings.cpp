#include "operator/policy/warnings.h"

#include <strings.h>

#include <algorithm>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/placement/rdma.h"

namespace deepscale::op {
namespace {

/// The first such resource, or "".
std::string fast_adapter_in(const Resources& resources) {
  for (const auto& [name, amount] : resources) {
    if (amount > 0 && is_rdma_device(name)) return name;
  }
  return "";
}

bool asks_for_sockets(const Job& job) {
  const Json& variables = at_path(job.pod_template.spec["containers"][0], "env");
  return std::any_of(variables.begin(), variables.end(), [](const Json& each) {
    return text_at(each, "name") == "NCCL_NET" && strcasecmp(text_at(each, "value").c_str(), "Socket") == 0;
  });
}

/// Empty unless NCCL has chosen TCP on a node that offers InfiniBand or EFA, and the job has not asked for
/// that.
std::string describe_slow_network(const Observation& seen, const Attempt& attempt) {
  const auto found = std::ranges::find_if(attempt.members, [&](const Member& member) {
    const auto& agent = member.contact.status;
    return agent && agent->attempt == seen.job.status.attempt && agent->uses_sockets;
  });
  if (found == attempt.members.end() || attempt.members.size() == 1) return "";
  const Pod& pod = *attempt.pods[found - attempt.members.begin()];
  const auto node = seen.nodes.find(pod.node);
  const std::string offered = node == seen.nodes.end() ? "" : fast_adapter_in(node->second.node.allocatable);
  if (offered.empty() || asks_for_sockets(seen.job)) return "";
  const char* remedy =
      fast_adapter_in(pod.requests).empty() ? "Add that to the container's limits"
      : offered == kEfaDevice
          ? "The image needs libfabric and aws-ofi-nccl; the last rank's log tells what NCCL found"
          : "The image needs libibverbs and its providers; the last rank's log tells what NCCL found";
  return formatted("NCCL has fallen back to TCP sockets, although the nodes offer {}. {}", offered, remedy);
}

}  // namespace

void show_warnings(Decision& decision, const Observation& seen, const Attempt& attempt,
                   const Verdict& verdict) {
  const JobSpec& spec = seen.job.spec;
  const JobStatus& status = decision.status;
  Reason first = reasons::kTraining;
  std::vector<std::string> messages;
  const auto tell = [&](Reason reason, const std::string& message) {
    if (message.empty()) return;
    if (messages.empty()) first = reason;
    messages.push_back(message);
  };
  tell(reasons::kDisturbed, verdict.message);
  if (attempt.straggler() != nullptr) tell(reasons::kSlowNode, attempt.describe_straggler());
  tell(reasons::kSlowNetwork, describe_slow_network(seen, attempt));
  if (const Seconds grace = seen.job.pod_template.grace; Seconds(attempt.progress.save_seconds) > grace) {
    tell(reasons::kSlowSave,
         formatted("a step and a save take longer than the {:g}s that a pod gets on a drain, which would "
                   "lose steps. Suspend the job, and raise terminationGracePeriodSeconds in its template",
                   grace.count()));
  }
  const int64_t held = status.nodes + (seen.refusal ? 0 : std::ssize(decision.pods.create)) +
                       std::ssize(decision.pods.remove) +
                       std::ranges::count_if(attempt.spares.pods, [&](const Pod* pod) {
                         return !pod->has_start_error() && !pod->is_unschedulable(seen.now);
                       });
  if (status.nodes < spec.nodes) {
    tell(reasons::kShrunk,
         formatted("training on {} of {}, until more are {}", status.nodes, count_of(spec.nodes, "node"),
                   attempt.spares.is_filling || !decision.pods.create.empty() ? "ready"
                   : status.bans.empty() ? "added or freed"
                                         : "added or freed; it keeps off those in status.bans"));
  } else if (held < spec.nodes + spec.spare_nodes) {
    tell(reasons::kNoSpare,
         formatted("{} of {} cannot start{}", spec.nodes + spec.spare_nodes - held,
                   count_of(spec.spare_nodes, "spare"),
                   seen.refusal ? ": " + seen.refusal->message : " yet, for lack of a sound node"));
  }
  decision.set_phase(Phase::kRunning, first, join(messages, "; "));
}

}  // namespace deepscale::op
