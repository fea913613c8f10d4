#include "operator/decide/moves.h"

#include "core/text.h"

namespace deepscale::op {
namespace {

constexpr size_t kRecoveriesKept = 10;
constexpr size_t kLongestMessage = 2000;
// Below the ports that Linux hands out, and changing with the attempt so that stragglers find nobody.
constexpr int kFirstMasterPort = 29500;
constexpr int kMasterPorts = 100;

}  // namespace

void set_phase(Plan& plan, Phase phase, const std::string& reason, const std::string& message) {
  plan.status.phase = phase;
  plan.status.message = shorten(message, kLongestMessage);
  plan.reason = reason;
}

void end_attempt(Plan& plan, Phase phase, const std::string& reason, const std::string& message) {
  set_phase(plan, phase, reason, message);
  plan.status.members.clear();
  plan.status.nodes = 0;
}

void record_fault(Plan& plan, const Verdict& verdict, Time time) {
  if (verdict.kind == Verdict::Kind::kFail) {
    end_attempt(plan, Phase::kFailed, "TrainingFailed", verdict.message);
    return;
  }
  JobStatus& status = plan.status;
  const std::string cause(cause_name(verdict.cause));
  end_attempt(plan, Phase::kRecovering, cause, verdict.message);
  plan.events.push_back({true, cause, status.message});
  status.restarts += verdict.counts_against_limit() ? 1 : 0;
  ++status.pod_generation;
  status.recoveries.push_back({cause, verdict.node, time, status.progress ? status.progress->step : 0});
  if (status.recoveries.size() > kRecoveriesKept) status.recoveries.erase(status.recoveries.begin());
}

void remove_pod(Plan& plan, const Pod& pod, bool may_save) {
  if (!pod.is_gone && !pod.deadline) plan.remove.push_back({pod.name, pod.uid, may_save});
}

bool release_pods(Plan& plan, const Observation& seen, bool may_save) {
  bool any = false;
  for (const Pod& pod : seen.pods) {
    if (!is_kept(pod, seen.job)) continue;
    any = true;
    remove_pod(plan, pod, may_save);
    plan.status.pod_generation = std::max(plan.status.pod_generation, pod.generation + 1);
  }
  return any;
}

bool is_kept(const Pod& pod, const Job& job) {
  return pod.job_uid == job.uid && !pod.is_gone && !pod.deadline;
}

Endpoint agent_of(const Pod& pod) { return {pod.address, kAgentPort, pod.uid}; }

Contact contact_with(const Pod& pod, const Observation& seen) {
  const auto contact = seen.contacts.find(pod.uid);
  return contact == seen.contacts.end() ? Contact() : contact->second;
}

bool is_node_ready(const Pod& pod, const Observation& seen) {
  const auto node = seen.nodes.find(pod.node);
  return node != seen.nodes.end() && node->second.node.ready;
}

std::string members_hash(const std::vector<const Pod*>& pods) {
  std::string uids;
  for (const Pod* pod : pods) uids += (pod == nullptr ? "" : pod->uid) + " ";
  return short_hash(uids, 16);
}

void assign(Plan& plan, const std::vector<const Pod*>& pods) {
  plan.agents.clear();
  for (const Pod* pod : pods) plan.agents.push_back(agent_of(*pod));
  const int attempt = plan.status.attempt;
  plan.directive = {Directive::Kind::kRun, attempt, plan.agents, kFirstMasterPort + attempt % kMasterPorts};
}

}  // namespace deepscale::op
