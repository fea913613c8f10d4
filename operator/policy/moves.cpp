#include "operator/policy/moves.h"

#include <algorithm>

#include "lib/base/text.h"

namespace deepscale::op {
namespace {

constexpr size_t kRecoveriesKept = 10;
constexpr size_t kLongestMessage = 2000;

}  // namespace

void set_phase(Plan& plan, Phase phase, const std::string& reason, const std::string& message) {
  plan.status.phase = phase;
  plan.status.message = shorten(message, kLongestMessage);
  plan.reason = reason;
}

void end_attempt(Plan& plan, Phase phase, const std::string& reason, const std::string& message) {
  set_phase(plan, phase, reason, message);
  plan.status.members.clear();
  plan.status.finished_nodes.clear();
  plan.status.nodes = 0;
  plan.status.spares = 0;
  plan.status.stopping.reset();
}

void record_fault(Plan& plan, const Verdict& verdict, Time time) {
  if (verdict.kind == Verdict::Kind::kFail) {
    end_attempt(plan, Phase::kFailed, "TrainingFailed", verdict.message);
    return;
  }
  JobStatus& status = plan.status;
  const std::string cause(cause_name(verdict.cause));
  end_attempt(plan, Phase::kRecovering, cause, verdict.message);
  plan.events.push_back({verdict.cause != Cause::kResized, cause, status.message});
  status.restarts += verdict.counts_against_limit() ? 1 : 0;
  ++status.pod_generation;
  add_recovery(status, verdict.cause, verdict.node, time);
}

void add_recovery(JobStatus& status, Cause cause, const std::string& node, Time time) {
  const std::string name(cause_name(cause));
  ++status.recovery_counts[name];
  status.recoveries.push_back({name, node, time, status.progress ? status.progress->step : 0});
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

bool is_ready(const Pod& pod, const Observation& seen) {
  const Contact contact = contact_with(pod, seen);
  return pod.state == Pod::State::kRunning && contact.status && !contact.status->terminating &&
         contact.silent_for == Seconds::zero();
}

bool is_name_taken(const NewPod& pod, const Observation& seen) {
  const std::string name = pod_name(seen.job, pod);
  return std::ranges::any_of(seen.pods, [&](const Pod& other) { return other.name == name; });
}

std::string members_hash(const std::vector<const Pod*>& pods) {
  std::string uids;
  for (const Pod* pod : pods) uids += (pod == nullptr ? "" : pod->uid) + " ";
  return short_hash(uids, 16);
}

void assign(Plan& plan, const std::vector<const Pod*>& pods, const JobSpec& spec) {
  plan.agents.clear();
  for (const Pod* pod : pods) plan.agents.push_back(agent_of(*pod));
  const int attempt = plan.status.attempt;
  plan.directive = {.kind = Directive::Kind::kRun,
                    .attempt = attempt,
                    .hosts = plan.agents,
                    .master_port = kFirstMasterPort + attempt % kMasterPorts,
                    .full_nodes = spec.nodes};
}

}  // namespace deepscale::op
