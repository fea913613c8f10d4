#include "operator/policy/supervision.h"

#include <algorithm>

#include "lib/base/format.h"
#include "operator/policy/bans.h"
#include "operator/policy/failure.h"
#include "operator/policy/graceful_stop.h"
#include "operator/policy/progress.h"
#include "operator/policy/resizing.h"
#include "operator/policy/success.h"
#include "operator/policy/warnings.h"

namespace deepscale::op {
namespace {

constexpr const char* kPodIsGone = "a pod of the job is gone";

Member to_member(const Pod& pod, const Observation& seen) {
  using Presence = Member::Presence;
  Member member{.node = pod.node,
                .node_ready = seen.is_node_ready(pod),
                .contact = seen.contact_with(pod),
                .pod_uid = pod.uid};
  const bool has_ended = pod.state == Pod::State::kEnded || pod.state == Pod::State::kRejected;
  if (pod.uid.empty() && !has_ended) {
    member.presence = Presence::kGone;
    member.detail = kPodIsGone;
  } else if (!seen.nodes.contains(pod.node) && !(has_ended && pod.deadline)) {
    member.presence = Presence::kGone;
    member.detail = formatted("the node {} is gone", pod.node);
  } else if (pod.is_gone && !has_ended) {
    member.presence = Presence::kGone;
    member.detail = formatted("pod {} on {} is gone", pod.name, pod.node);
  } else if (pod.deadline) {
    member.presence = has_ended || seen.now > *pod.deadline ? Presence::kEvicted : Presence::kLeaving;
  } else if (has_ended) {
    member.presence = pod.is_disrupted ? Presence::kEvicted : Presence::kDied;
    member.detail = formatted("pod {} on {} ended: {}", pod.name, pod.node, pod.detail);
  }
  return member;
}

Circumstances circumstances_of(const Observation& seen, const Attempt& attempt) {
  Circumstances result{.restarts = seen.job.status.restarts,
                       .ranks_save_together = seen.job.spec.uses_builtin_trainer(),
                       .reaches_a_spare = attempt.spares.shows_operator_in_reach};
  if (const auto& stopping = seen.job.status.stopping) {
    result.saving_for = {Verdict::Kind::kSave, stopping->message, stopping->cause, stopping->node};
    result.save_is_overdue = seen.now > stopping->deadline;
  }
  return result;
}

/// A move would run the finished ranks again.
bool may_change_nodes(const JobStatus& status, const Attempt& attempt) {
  return status.finished_nodes.empty() && std::ranges::all_of(attempt.members, has_agent);
}

/// A better set of nodes that is worth a save and a restart.
std::optional<Verdict> reason_to_move(JobStatus& status, const Observation& seen, const Attempt& attempt) {
  const auto awaits_call = [](const Member& member) { return member.contact.awaits_first_call(); };
  if (!may_change_nodes(status, attempt) || std::ranges::any_of(attempt.members, awaits_call))
    return std::nullopt;
  if (auto resize = resize_attempt(seen.job.spec, status, attempt.spares)) return resize;
  if (auto replacement = replace_miscomputing_node(status, seen, attempt)) return replacement;
  return replace_straggler(status, seen, attempt);
}

void keep_running(Decision& decision, const Observation& seen, const Attempt& attempt,
                  const Verdict& verdict) {
  JobStatus& status = decision.status;
  decision.agents.asks_all = verdict.needs_fresh_answers;
  direct_members(decision, seen, attempt);
  const auto has_yet_to_start = [&](const Member& member) {
    return member.contact.status && member.contact.status->attempt < status.attempt;
  };
  if (decision.agents.directive.kind != Directive::Kind::kRun &&
      std::ranges::any_of(attempt.members, has_yet_to_start)) {
    // It can no longer be told to.
    restart(decision, seen, attempt, {Verdict::Kind::kRestart, kPodIsGone, Cause::kNodeLost});
    return;
  }
  if (!decision.is_recovering() && may_change_nodes(status, attempt))
    add_spares(decision, seen, attempt.pods, attempt.spares);
  if (status.phase != Phase::kRunning) {
    if (!verdict.message.empty()) decision.set_phase(status.phase, reasons::kDisturbed, verdict.message);
    return;
  }
  // A successor that has yet to ask them takes the kubelets' word.
  status.spares = static_cast<int>(std::ranges::count_if(attempt.spares.pods, [&](const Pod* pod) {
    return pod->state == Pod::State::kRunning && seen.contact_with(*pod).silent_for == Seconds::zero();
  }));
  if (awaits_replacement(status, attempt)) decision.nodes.lacking = std::max(decision.nodes.lacking, 1);
  show_warnings(decision, seen, attempt, verdict);
  forgive_restarts(status, seen.now);
}

void act_on(Decision& decision, const Observation& seen, const Attempt& attempt, const Verdict& verdict) {
  switch (verdict.kind) {
    case Verdict::Kind::kContinue:
      return keep_running(decision, seen, attempt, verdict);
    case Verdict::Kind::kSave:
      return stop_gracefully(decision, seen, attempt, verdict);
    case Verdict::Kind::kSucceed:
      return succeed(decision, seen.job.spec, attempt.progress);
    case Verdict::Kind::kFail:
      return record_fault(decision, verdict, seen.now);  // its pods stay, for their logs
    case Verdict::Kind::kRestart:
      return restart(decision, seen, attempt, verdict);
  }
}

}  // namespace

void supervise(Decision& decision, const Observation& seen) {
  JobStatus& status = decision.status;
  Attempt attempt{.pods = pods_by_rank(seen.job, seen.pods)};
  const bool has_gaps = std::ranges::count(attempt.pods, nullptr) > 0;
  if (!has_gaps && members_hash(attempt.pods) != status.members) {
    record_fault(decision, {Verdict::Kind::kRestart, kPodIsGone, Cause::kNodeLost}, seen.now);
    return;
  }
  // The others' work, or their save, may well outlast all record of a pod that has finished or was drained.
  const auto& stopping = status.stopping;
  const Pod forgotten =
      stopping ? Pod{.node = stopping->node, .state = Pod::State::kEnded, .deadline = Time(), .is_gone = true}
               : Pod{.is_gone = true};
  std::ranges::replace(attempt.pods, nullptr, &forgotten);
  attempt.members.reserve(attempt.pods.size());
  for (const Pod* pod : attempt.pods) attempt.members.push_back(to_member(*pod, seen));
  note_finished_nodes(status, attempt.members);
  attempt.progress = latest_progress(status.attempt, attempt.members);
  attempt.spares = review_spares(decision, seen, attempt.pods, attempt.progress);

  Verdict verdict =
      judge_attempt(status.attempt, attempt.members, seen.job.spec.recovery, circumstances_of(seen, attempt));
  track_progress(decision, seen, attempt, verdict);
  note_wrong_result(decision, attempt);
  if (verdict.kind == Verdict::Kind::kContinue && status.phase == Phase::kRunning)
    verdict = reason_to_move(status, seen, attempt).value_or(verdict);
  act_on(decision, seen, attempt, verdict);
  for (const Pod* pod : attempt.spares.pods) {
    if (pod->state == Pod::State::kRunning) decision.agents.endpoints.push_back(pod->agent());
  }
}

}  // namespace deepscale::op
