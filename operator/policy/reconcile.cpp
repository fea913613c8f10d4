#include "operator/policy/reconcile.h"

#include <algorithm>

#include "lib/base/format.h"
#include "operator/policy/assemble.h"
#include "operator/policy/keys.h"
#include "operator/policy/moves.h"
#include "operator/policy/planning.h"
#include "operator/policy/pod_group.h"
#include "operator/policy/supervise.h"

namespace deepscale::op {
namespace {

// A claim in the same `kubectl apply` may come after the job.
constexpr Seconds kClaimPatience{5};
// Long enough for agents to exit and their pods to show it.
constexpr Seconds kExitPatience{15};

/// A finished job's agents exit, which frees the nodes and keeps the logs. A pod that would run on, for a
/// sidecar or because its agent is out of reach, is deleted.
void wind_down(Plan& plan, const Observation& seen) {
  const Seconds since_finish = seen.now - plan.status.finish_time();
  plan.agents.clear();
  plan.directive = {.kind = Directive::Kind::kExit,
                    .exit_code = plan.status.phase == Phase::kSucceeded ? 0 : 1};
  for (const Pod& pod : seen.pods) {
    if (!is_kept(pod, seen.job) || pod.is_over) continue;
    if (pod.state == Pod::State::kRunning) plan.agents.push_back(agent_of(pod));
    if (pod.state == Pod::State::kWaiting || since_finish > kExitPatience) remove_pod(plan, pod, false);
  }
  plan.delete_job = seen.job.ttl && since_finish >= *seen.job.ttl;
}

/// Returns whether the job's claim lets it go on.
bool check_claim(Plan& plan, const Observation& seen) {
  const Job& job = seen.job;
  const std::string& claim = job.pod_template.output_claim;
  if (claim.empty() || (job.status.phase != Phase::kNew && job.status.phase != Phase::kPending)) return true;
  if (seen.output_claim == Claim::kMissing && seen.now - job.created > kClaimPatience) {
    end_attempt(
        plan, Phase::kFailed, "NoSuchClaim",
        formatted("spec.volume.claimName: the namespace {} has no PersistentVolumeClaim {}. Create it or "
                  "correct the name, then delete the job and apply it again",
                  job.ns, claim));
  } else if (seen.output_claim == Claim::kMissing || seen.output_claim == Claim::kUnknown) {
    set_phase(plan, Phase::kPending, "Waiting", formatted("looking for the claim {}", claim));
  } else if (seen.output_claim == Claim::kSingleNode && job.spec.nodes + job.spec.spare_nodes > 1) {
    end_attempt(
        plan, Phase::kFailed, "ClaimNotShared",
        formatted("spec.volume.claimName: {} is not ReadWriteMany, so {} nodes cannot share it. Use a claim "
                  "that is, or one node",
                  claim, job.spec.nodes + job.spec.spare_nodes));
  } else {
    return true;
  }
  return false;
}

bool has_outdated_pods(const Observation& seen) {
  return std::ranges::any_of(seen.pods, [&](const Pod& pod) {
    return is_kept(pod, seen.job) && pod.pod_template != seen.job.pod_template.hash &&
           pod.pod_template != seen.job.pod_template.hash_with_size;
  });
}

void suspend(Plan& plan, const Observation& seen, const std::string& reason, const std::string& message) {
  end_attempt(plan, Phase::kSuspended, reason, message);
  if (seen.job.status.phase != Phase::kSuspended) ++plan.status.pod_generation;
  release_pods(plan, seen, true);
}

/// The room that a job's own pod has just freed is its own until it has replaced that pod. Otherwise a
/// waiting job would take it between two decisions, and leave this one holding the rest of its nodes in vain.
void keep_own_nodes(Plan& plan, const Observation& seen) {
  std::set<std::string> removed;  // the first of them may be gone before the last is deleted
  for (const Removal& removal : plan.remove) removed.insert(removal.uid);
  for (const Pod& pod : seen.pods) {
    if (pod.job_uid != seen.job.uid || !(pod.is_gone || pod.is_over || removed.contains(pod.uid))) continue;
    if (plan.status.phase == Phase::kRecovering ||
        std::ranges::count(plan.agents, pod.uid, &Endpoint::pod_uid) > 0) {
      plan.claims.awaited.insert(pod.node);
    }
  }
}

void advance(Plan& plan, const Observation& seen) {
  const Job& job = seen.job;
  if (!job.problem.empty() &&
      job.status.phase != Phase::kNew) {  // it saves, and waits for the edit to be mended
    suspend(plan, seen, "InvalidEdit", "suspended until this is mended: " + job.problem);
  } else if (!job.problem.empty()) {
    end_attempt(plan, Phase::kFailed, "InvalidJob", job.problem);
  } else if (job.status.phase == Phase::kNew && !seen.output_rival.empty()) {
    end_attempt(plan, Phase::kFailed, "OutputInUse",
                formatted("spec.outputDir: the unfinished job {} also writes to {}. Choose another outputDir",
                          seen.output_rival, job.spec.output_dir));
  } else if (job.status.phase == Phase::kNew && job.pod_template.names_vanishing_output) {
    end_attempt(plan, Phase::kFailed, "InvalidJob",
                "spec.volume: the job uses {outputDir} but has no volume, so its output would be lost. Set "
                "spec.volume.claimName, or an outputDir on a volume of the template");
  } else if (job.spec.suspend) {
    suspend(plan, seen, "Suspended", "suspended; set spec.suspend to false to go on");
  } else if (job.status.phase == Phase::kSuspended || has_outdated_pods(seen)) {
    // Pods are outdated if the job was suspended, edited and resumed before the operator looked.
    end_attempt(plan, Phase::kPending, "Resumed", "resuming");
    release_pods(plan, seen, true);
  } else if (const Pod* stranger = find_pod_with_other_key(seen)) {
    // The kubelets' SIGTERM makes the ranks save, which no call of ours could.
    end_attempt(
        plan, Phase::kPending, "KeyChanged",
        formatted("the key in the Secret {} is not the operator's, as after a reinstall. The pods save and "
                  "are replaced",
                  stranger->key_secret));
    release_pods(plan, seen, true);
  } else if (!job.status.members.empty()) {
    supervise(plan, seen);
  } else if (check_claim(plan, seen)) {
    assemble(plan, seen);
  }
}

bool is_trouble(const Plan& plan) {
  for (const char* reason :
       {"TooFewNodes", "PodRefused", "PodCannotStart", "Unreachable", "Disturbed", "SlowStart", "InvalidEdit",
        "SlowNode", "SlowSave", "SlowNetwork", "KeyChanged"}) {
    if (plan.reason == reason) return true;
  }
  return plan.status.phase == Phase::kFailed;
}

/// Each new message is also an Event.
void announce(Plan& plan, const JobStatus& before) {
  const std::string& message = plan.status.message;
  if (message.empty() || message == before.message) return;
  if (std::ranges::count(plan.events, message, &Event::message) == 0) {
    plan.events.push_back({is_trouble(plan), plan.reason, message});
  }
}

}  // namespace

Plan preflight(const Observation& seen) {
  Plan plan{.status = seen.job.status};
  if (check_claim(plan, seen)) make_plan(plan, seen);
  update_conditions(plan.status, plan.reason, seen.now);
  announce(plan, seen.job.status);
  return plan;
}

Plan reconcile(const Observation& seen) {
  Plan plan{.status = seen.job.status};
  if (seen.job.is_deleted) return plan;  // the garbage collector stops its pods, which save
  if (!plan.status.is_finished()) {
    advance(plan, seen);
    update_conditions(plan.status, plan.reason, seen.now);
    announce(plan, seen.job.status);
  }
  plan.status.is_finished() ? wind_down(plan, seen) : keep_own_nodes(plan, seen);
  for (const auto& [node, shun] : seen.shunned) {
    if (shun.until <= seen.now || node.empty()) continue;
    for (NewPod& pod : plan.create) pod.shunned.push_back(node);
  }
  if (!plan.status.is_finished()) plan.awaited_keys = awaited_keys(seen);
  plan.end_groups = stuck_groups(seen);
  return plan;
}

}  // namespace deepscale::op
