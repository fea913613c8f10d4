#include "operator/policy/attempt.h"

#include <algorithm>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/recovery/partners.h"
#include "lib/recovery/straggler.h"
#include "operator/scheduler/placement.h"

namespace deepscale::op {

const Member* Attempt::straggler() const {
  const int rank = progress.slow_node;
  return rank >= 0 && rank < std::ssize(members) ? &members[rank] : nullptr;
}

std::string Attempt::describe_straggler() const {
  return formatted("{} computes at least {:g} times slower than the others of its stage", straggler()->node,
                   kSlowFactor);
}

bool Attempt::has_replacement(const Observation& seen) const {
  return spares.ready > 0 || free_nodes(pods, seen) > 0;
}

bool has_agent(const Member& member) {
  return member.presence == Member::Presence::kAlive || member.presence == Member::Presence::kLeaving;
}

std::vector<const Pod*> pods_by_rank(const Job& job, const std::vector<Pod>& all) {
  const auto recency = [](const Pod& pod) {
    return std::tuple(!pod.is_gone, pod.gone_since, !pod.deadline, pod.generation);
  };
  std::vector<const Pod*> pods(job.status.nodes);
  for (const Pod& pod : all) {
    if (pod.job_uid != job.uid || pod.rank < 0 || pod.rank >= std::ssize(pods)) continue;
    const Pod*& chosen = pods[pod.rank];
    if (chosen == nullptr || recency(pod) > recency(*chosen)) chosen = &pod;
  }
  return pods;
}

std::string members_hash(const std::vector<const Pod*>& pods) {
  std::string uids;
  for (const Pod* pod : pods) uids += (pod == nullptr ? "" : pod->uid) + " ";
  return short_hash(uids, 16);
}

Directive run_directive(const Decision& decision, const Observation& seen,
                        const std::vector<const Pod*>& pods, const std::vector<const Pod*>& others) {
  const JobSpec& spec = seen.job.spec;
  const int attempt = decision.status.attempt;
  Directive run{.kind = Directive::Kind::kRun,
                .attempt = attempt,
                .master_port = kFirstMasterPort + attempt % kMasterPorts,
                .full_nodes = spec.nodes};
  for (const Pod* pod : pods) run.hosts.push_back(pod->agent());
  for (const Pod* pod : others) {
    if (pod->state == Pod::State::kRunning) run.others.push_back(pod->agent());
  }
  std::vector<std::string> leaves;
  for (const Pod* pod : pods) {
    const auto node = seen.nodes.find(pod->node);
    leaves.push_back(node == seen.nodes.end() || node->second.location.path.empty()
                         ? ""
                         : node->second.location.path.back().name);
  }
  if (pods.size() > 2) run.partners = choose_partners(leaves);
  return run;
}

void direct_members(Decision& decision, const Observation& seen, const Attempt& attempt) {
  const auto is_known = [](const Pod* pod) {
    return pod->state == Pod::State::kRunning || !pod->address.empty();
  };
  decision.agents.directive = std::ranges::all_of(attempt.pods, is_known)
                                  ? run_directive(decision, seen, attempt.pods, attempt.spares.pods)
                                  : Directive{Directive::Kind::kHalt, decision.status.attempt - 1};
  for (size_t rank = 0; rank < attempt.pods.size(); ++rank) {
    const Member& member = attempt.members[rank];
    if (!member.pod_uid.empty() && (has_agent(member) || !member.is_known_finished))
      decision.agents.endpoints.push_back(attempt.pods[rank]->agent());
  }
}

}  // namespace deepscale::op
