#include "operator/policy/supervise.h"

#include <algorithm>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/recovery/resize.h"
#include "lib/recovery/straggler.h"
#include "operator/policy/bans.h"
#include "operator/policy/diagnose.h"
#include "operator/policy/moves.h"
#include "operator/policy/place.h"
#include "operator/policy/progress.h"
#include "operator/policy/reserve.h"
#include "operator/policy/slow_network.h"

namespace deepscale::op {
namespace {

constexpr const char* kPodIsGone = "a pod of the job is gone";

/// The pod that has each rank's label, or else the last one that had it.
std::vector<const Pod*> pods_by_rank(const Observation& seen) {
  const auto recency = [](const Pod& pod) {
    return std::tuple(!pod.is_gone, pod.gone_since, !pod.deadline, pod.generation);
  };
  std::vector<const Pod*> pods(seen.job.status.nodes);
  for (const Pod& pod : seen.pods) {
    if (pod.job_uid != seen.job.uid || pod.rank < 0 || pod.rank >= std::ssize(pods)) continue;
    const Pod*& chosen = pods[pod.rank];
    if (chosen == nullptr || recency(pod) > recency(*chosen)) chosen = &pod;
  }
  return pods;
}

Member to_member(const Pod& pod, const Observation& seen) {
  using Presence = Member::Presence;
  Member member{.node = pod.node,
                .node_ready = is_node_ready(pod, seen),
                .contact = contact_with(pod, seen),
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

class Supervision {
 public:
  Supervision(Plan& plan, const Observation& seen, std::vector<const Pod*> pods)
      : plan_(plan), status_(plan.status), seen_(seen), spec_(seen.job.spec), pods_(std::move(pods)) {
    members_.reserve(pods_.size());
    for (const Pod* pod : pods_) members_.push_back(to_member(*pod, seen));
    note_finished();
    progress_ = latest_progress(status_.attempt, members_);
    reserve_ = sort_out_reserve(plan, seen, pods_);
  }

  void run() {
    Verdict verdict = judge_attempt(status_.attempt, members_, spec_.recovery, circumstances());
    const bool is_first_step = progress_.step > 0 && lacks_first_step(status_);
    if (is_first_step || (status_.phase != Phase::kRunning && has_program_begun()))
      note_training(plan_, progress_, seen_.now);
    const bool has_ended = verdict.kind != Verdict::Kind::kContinue && verdict.kind != Verdict::Kind::kSave;
    const bool has_any_just_finished = status_.finished_nodes != seen_.job.status.finished_nodes;
    if (is_first_step || has_ended || has_any_just_finished ||
        is_progress_stale(status_, progress_, seen_.now))
      show_progress(status_, progress_, seen_.now);

    if (verdict.kind == Verdict::Kind::kContinue && status_.phase == Phase::kRunning)
      verdict = reason_to_move().value_or(verdict);
    switch (verdict.kind) {
      case Verdict::Kind::kContinue:
        keep_running(verdict);
        break;
      case Verdict::Kind::kSave:
        save(verdict);
        break;
      case Verdict::Kind::kSucceed:
        succeed();
        break;
      case Verdict::Kind::kFail:
        record_fault(plan_, verdict, seen_.now);  // its pods stay, for their logs
        break;
      case Verdict::Kind::kRestart:
        restart(verdict);
        break;
    }
    for (const Pod* pod : reserve_.pods) {
      if (pod->state == Pod::State::kRunning) plan_.agents.push_back(agent_of(*pod));
    }
  }

 private:
  void note_finished() {
    const auto mark = [&] {
      for (const int rank : status_.finished_nodes) {
        if (rank >= 0 && rank < std::ssize(members_)) members_[rank].is_known_finished = true;
      }
    };
    mark();
    status_.finished_nodes = finished_members(status_.attempt, members_);
    mark();
  }

  static bool has_agent(const Member& member) {
    return member.presence == Member::Presence::kAlive || member.presence == Member::Presence::kLeaving;
  }

  /// A move would run the finished ranks again.
  bool may_change_nodes() const {
    return status_.finished_nodes.empty() && std::ranges::all_of(members_, has_agent);
  }

  /// Watches the members that are left, and tells them to run if the hostfile can still be given.
  void direct_members() {
    assign(plan_, pods_, spec_);
    const auto is_known = [](const Pod* pod) {
      return pod->state == Pod::State::kRunning || !pod->address.empty();
    };
    if (!std::ranges::all_of(pods_, is_known))
      plan_.directive = {Directive::Kind::kHalt, status_.attempt - 1};
    plan_.agents.clear();
    for (size_t index = 0; index < pods_.size(); ++index) {
      const Member& member = members_[index];
      if (!member.pod_uid.empty() && (has_agent(member) || !member.is_known_finished))
        plan_.agents.push_back(agent_of(*pods_[index]));
    }
  }

  /// Whether an agent has yet to start the attempt, and can no longer be told to.
  bool has_missed_its_start() const {
    return plan_.directive.kind != Directive::Kind::kRun &&
           std::ranges::any_of(members_, [&](const Member& member) {
             return member.contact.status && member.contact.status->attempt < status_.attempt;
           });
  }

  Circumstances circumstances() const {
    Circumstances result{.restarts = status_.restarts,
                         .ranks_save_together = spec_.uses_builtin_trainer(),
                         .reaches_a_spare = reserve_.ready > 0};
    if (const auto& stopping = status_.stopping) {
      result.saving_for = {Verdict::Kind::kSave, stopping->message, stopping->cause, stopping->node};
      result.save_is_overdue = seen_.now > stopping->deadline;
    }
    return result;
  }

  /// A user's program need never report a step.
  bool has_program_begun() const {
    return !spec_.uses_builtin_trainer() && std::ranges::all_of(members_, [&](const Member& member) {
      const auto& agent = member.contact.status;
      return member.is_known_finished || (agent && agent->attempt == status_.attempt && !agent->failure);
    });
  }

  bool has_replacement() const { return reserve_.ready > 0 || free_nodes(pods_, seen_) > 0; }

  /// The size of the attempt if no member is on that node.
  size_t rank_on(const std::string& node) const {
    return std::ranges::find(members_, node, &Member::node) - members_.begin();
  }

  const Member* straggler() const {
    const int rank = progress_.slow_node;
    return rank >= 0 && rank < std::ssize(members_) ? &members_[rank] : nullptr;
  }

  static std::string describe_straggler(const Member& member) {
    return formatted("{} computes at least {:g} times slower than the others of its stage", member.node,
                     kSlowFactor);
  }

  std::string slow_network() const {
    const auto found = std::ranges::find_if(members_, [&](const Member& member) {
      const auto& agent = member.contact.status;
      return agent && agent->attempt == status_.attempt && agent->uses_sockets;
    });
    if (found == members_.end() || members_.size() == 1) return "";
    return describe_slow_network(*pods_[found - members_.begin()], seen_);
  }

  /// A better set of nodes that is worth a save and a restart.
  std::optional<Verdict> reason_to_move() {
    const auto awaits_call = [](const Member& member) { return member.contact.awaits_first_call(); };
    if (!may_change_nodes() || std::ranges::any_of(members_, awaits_call)) return std::nullopt;
    const int size = largest_size(spec_, status_.nodes + reserve_.ready).value_or(status_.nodes);
    if (status_.nodes > spec_.nodes || (size > status_.nodes && !reserve_.is_filling)) {
      return Verdict{Verdict::Kind::kSave,
                     formatted("it goes from {} to {}", count_of(status_.nodes, "node"), size),
                     Cause::kResized};
    }
    const Member* slow = straggler();
    if (slow == nullptr || !weigh_slowness(status_, progress_.slow_node) || !has_replacement())
      return std::nullopt;
    return Verdict{Verdict::Kind::kSave, describe_straggler(*slow), Cause::kSlowNode, slow->node};
  }

  /// What a person should know of a job that is training, by reason. The texts hold no figure that drifts,
  /// since each new message is an Event.
  std::vector<std::pair<std::string, std::string>> notices(const Verdict& verdict) const {
    std::vector<std::pair<std::string, std::string>> all;
    if (!verdict.message.empty()) all.emplace_back("Disturbed", verdict.message);
    if (const Member* slow = straggler()) all.emplace_back("SlowNode", describe_straggler(*slow));
    if (const std::string warning = slow_network(); !warning.empty())
      all.emplace_back("SlowNetwork", warning);
    if (const Seconds grace = seen_.job.pod_template.grace; Seconds(progress_.save_seconds) > grace) {
      all.emplace_back(
          "SlowSave",
          formatted("a step and a save take longer than the {:g}s that a pod gets on a drain, which would "
                    "lose steps. Suspend the job, and raise terminationGracePeriodSeconds in its template",
                    grace.count()));
    }
    const int64_t held = status_.nodes + (seen_.refusal ? 0 : std::ssize(plan_.create)) +
                         std::ssize(plan_.remove) + std::ranges::count_if(reserve_.pods, [&](const Pod* pod) {
                           return !has_start_error(*pod) && !finds_no_node(*pod, seen_.now);
                         });
    if (status_.nodes < spec_.nodes) {
      all.emplace_back(
          "Shrunk",
          formatted("training on {} of {}, until more are {}", status_.nodes, count_of(spec_.nodes, "node"),
                    reserve_.is_filling || !plan_.create.empty() ? "ready"
                    : status_.bans.empty() ? "added or freed"
                                           : "added or freed; it keeps off those in status.bans"));
    } else if (held < spec_.nodes + spec_.spare_nodes) {
      all.emplace_back("NoSpare", formatted("{} of {} cannot start{}", spec_.nodes + spec_.spare_nodes - held,
                                            count_of(spec_.spare_nodes, "spare"),
                                            seen_.refusal ? ": " + seen_.refusal->message
                                                          : " yet, for lack of a sound node"));
    }
    return all;
  }

  void keep_running(const Verdict& verdict) {
    plan_.asks_all = verdict.needs_fresh_answers;
    direct_members();
    if (has_missed_its_start()) {
      restart({Verdict::Kind::kRestart, kPodIsGone, Cause::kNodeLost});
      return;
    }
    if (status_.phase != Phase::kRecovering && may_change_nodes())
      fill_reserve(plan_, seen_, pods_, reserve_);
    if (status_.phase != Phase::kRunning) {
      if (!verdict.message.empty()) set_phase(plan_, status_.phase, "Disturbed", verdict.message);
      return;
    }
    // A successor that has yet to ask them takes the kubelets' word.
    status_.spares = static_cast<int>(std::ranges::count_if(reserve_.pods, [&](const Pod* pod) {
      return pod->state == Pod::State::kRunning && contact_with(*pod, seen_).silent_for == Seconds::zero();
    }));
    const auto all = notices(verdict);
    std::vector<std::string> messages;
    messages.reserve(all.size());
    for (const auto& [reason, message] : all) messages.push_back(message);
    set_phase(plan_, Phase::kRunning, all.empty() ? "Training" : all.front().first, join(messages, "; "));
    const auto running = std::ranges::find(status_.conditions, phase_name(Phase::kRunning), &Condition::type);
    if (running != status_.conditions.end() && running->is_true &&
        seen_.now - running->changed > kForgiveAfter) {
      status_.restarts = 0;
    }
  }

  void succeed() {
    const std::string outcome =
        progress_.step > 0 ? "trained for " + count_of(progress_.step, "step") : "the program succeeded";
    const bool has_output = spec_.volume || spec_.uses_builtin_trainer();
    end_attempt(plan_, Phase::kSucceeded, "Succeeded",
                outcome + (has_output ? "; the output is in " + spec_.output_dir : ""));
  }

  void save(const Verdict& verdict) {
    // Only on an eviction does a kubelet stand waiting.
    const Seconds grace = seen_.job.pod_template.grace;
    Time deadline =
        seen_.now + (verdict.cause == Cause::kEvicted ? grace : std::max(grace, spec_.recovery.hang_timeout));
    if (status_.stopping) deadline = std::min(deadline, status_.stopping->deadline);
    status_.stopping = {verdict.cause, verdict.node, verdict.message, deadline};
    set_phase(plan_, status_.phase, "Saving", "saving, because " + verdict.message);
    direct_members();
    // Agents from before pods named their release take kSave for kHalt, and need only the kubelet's SIGTERM.
    if (verdict.cause != Cause::kEvicted ||
        std::ranges::any_of(pods_, [](const Pod* pod) { return !pod->release.empty(); })) {
      plan_.directive = {Directive::Kind::kSave, status_.attempt};
    }
  }

  void restart(Verdict verdict) {
    if (status_.stopping && seen_.now > status_.stopping->deadline) {
      plan_.events.push_back(
          {true, "SaveGivenUp", "the ranks did not save in time, and go on from the last checkpoint"});
    }
    const size_t blamed = rank_on(verdict.node);
    if (blamed < members_.size()) settle_blame(verdict, blamed);
    Seconds silence{};
    for (const size_t index : verdict.replace) {
      if (!members_[index].is_known_finished) silence = std::max(silence, members_[index].contact.silent_for);
    }
    record_fault(plan_, verdict, seen_.now - silence);
    plan_.directive = {Directive::Kind::kHalt, status_.attempt};
    plan_.agents.clear();
    for (size_t index = 0; index < pods_.size(); ++index) {
      if (std::ranges::count(verdict.replace, index) > 0 || !has_agent(members_[index]) ||
          is_banned(status_, pods_[index]->node)) {
        remove_pod(plan_, *pods_[index], false);
      } else {
        plan_.agents.push_back(agent_of(*pods_[index]));
      }
    }
  }

  /// Decides whether the job stays off the node that a verdict names.
  void settle_blame(Verdict& verdict, size_t blamed) {
    const int rank = static_cast<int>(blamed);
    if (verdict.cause == Cause::kRankFailed || verdict.cause == Cause::kHang) {
      weigh_failure(status_, verdict, rank, [&] { return has_replacement(); });
    } else if (verdict.cause == Cause::kSlowNode) {
      ban(status_, verdict.node, verdict.cause, rank);
    } else if (verdict.cause == Cause::kBadNode) {
      ban(status_, verdict.node, verdict.cause, -1);  // no program can hold off SIGKILL
    } else if (verdict.cause == Cause::kNodeLost && members_[blamed].presence == Member::Presence::kAlive &&
               members_[blamed].contact.silent_for == Seconds::zero()) {
      // Kubernetes sees nothing wrong with it, and would let the replacement go straight back.
      shun(plan_, verdict.node, "that was cut off from the others", seen_.now);
    }
  }

  Plan& plan_;
  JobStatus& status_;
  const Observation& seen_;
  const JobSpec& spec_;
  std::vector<const Pod*> pods_;
  std::vector<Member> members_;
  Progress progress_;
  Reserve reserve_;
};

}  // namespace

void supervise(Plan& plan, const Observation& seen) {
  std::vector<const Pod*> pods = pods_by_rank(seen);
  const bool has_gaps = std::ranges::count(pods, nullptr) > 0;
  if (!has_gaps && members_hash(pods) != plan.status.members) {
    record_fault(plan, {Verdict::Kind::kRestart, kPodIsGone, Cause::kNodeLost}, seen.now);
    return;
  }
  // The others' work, or their save, may well outlast all record of a pod that has finished or was drained.
  const auto& stopping = plan.status.stopping;
  const Pod forgotten =
      stopping ? Pod{.node = stopping->node, .state = Pod::State::kEnded, .deadline = Time(), .is_gone = true}
               : Pod{.is_gone = true};
  std::ranges::replace(pods, nullptr, &forgotten);
  Supervision(plan, seen, std::move(pods)).run();
}

}  // namespace deepscale::op
