#include "operator/policy/assemble.h"

#include <algorithm>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/recovery/resize.h"
#include "operator/policy/bans.h"
#include "operator/policy/diagnose.h"
#include "operator/policy/earlier_pods.h"
#include "operator/policy/moves.h"
#include "operator/policy/place.h"
#include "operator/policy/pod_group.h"
#include "operator/policy/rank_assignment.h"

namespace deepscale::op {
namespace {

constexpr Seconds kExplainSlowStartAfter{20};
constexpr Seconds kStartErrorPatience{900};
constexpr Seconds kContainerCreationPatience{1800};
// Long enough for an autoscaler to bring up nodes.
constexpr Seconds kPartialSetPatience{900};
constexpr Seconds kSpareLagsAfter{300};
constexpr Seconds kStarvedAfter{60};
// An attempt that lasts this long has got somewhere, even if its program reports no steps.
constexpr Seconds kUnrelatedAfter{600};

using Kind = Verdict::Kind;

bool lacks_node(const Pod* pod) { return pod->node.empty(); }

class Assembly {
 public:
  Assembly(Plan& plan, const Observation& seen) : plan_(plan), seen_(seen), spec_(seen.job.spec) {}

  void run() {
    if (!is_recovering()) predecessors_ = find_predecessors(seen_);
    for (const Pod* pod : predecessors_) plan_.predecessors.push_back(agent_of(*pod));
    sort_out_pods();
    // What changed is first written and seen, so that placement never counts on a pod that is on its way out.
    if (!plan_.remove.empty() || plan_.status.pod_generation != seen_.job.status.pod_generation) return;
    if (plan_.status.is_finished() || backs_off()) return;
    ranks_ = assign_ranks(usable_, next_size(usable_, seen_), seen_);
    if (waits_for_predecessors() || renews_old_pods()) return;
    if (std::ranges::count(ranks_, nullptr) > 0) {
      create_missing_pods();
    } else if (std::ranges::any_of(ranks_, lacks_node)) {
      wait_for_nodes();
    } else if (give_out_ranks()) {
      const Pod* slow = first_not_ready();
      if (slow != nullptr) {
        wait_for(*slow);
      } else if (!may_be_writing_unseen(seen_)) {
        start_attempt();
      }
    }
  }

 private:
  bool is_recovering() const { return plan_.status.phase == Phase::kRecovering; }

  void wait(const std::string& reason, const std::string& message,
            Phase unless_recovering = Phase::kPending) {
    set_phase(plan_, is_recovering() ? Phase::kRecovering : unless_recovering, reason, message);
  }

  /// A fresh pod elsewhere is likely to be ready sooner.
  bool is_lagging_spare(const Pod& pod) {
    const bool lags = pod.planned_rank < 0 && pod.rank < 0 && pod.state == Pod::State::kWaiting &&
                      !lacks_node(&pod) &&
                      (has_start_error(pod) || seen_.now - pod.starting_since > kSpareLagsAfter);
    if (lags) shun(plan_, pod.node, "on which a spare did not start", seen_.now);
    return lags;
  }

  void sort_out_pods() {
    const int generation = plan_.status.pod_generation;
    const bool any_answers = reaches_any_agent(seen_);
    std::optional<Verdict> fault;
    std::set<std::string> pinned;
    plan_.directive = {Directive::Kind::kHalt, plan_.status.attempt};
    for (const Pod& pod : seen_.pods) {
      if (pod.job_uid != seen_.job.uid) continue;
      const Verdict verdict = diagnose(pod, plan_, seen_, any_answers);
      if (verdict.kind == Kind::kContinue && !is_banned(plan_.status, pod.node) && !is_lagging_spare(pod) &&
          (spec_.placement.mode != PlacementSpec::Mode::kPin || pinned.insert(pod.node).second)) {
        usable_.push_back(&pod);
        if (pod.state == Pod::State::kRunning) plan_.agents.push_back(agent_of(pod));
        continue;
      }
      // Older pods belong to a fault that is already on record. One of this generation is a new fault, and
      // its name is taken.
      if (pod.generation >= generation && pod.planned_rank >= 0) {
        plan_.status.pod_generation = generation + 1;
        if (verdict.kind != Kind::kContinue && !fault) fault = verdict;
      }
      remove_pod(plan_, pod, false);
    }
    if (!fault) return;
    plan_.status.pod_generation = generation;
    record_fault(plan_, *fault, seen_.now);
    if (fault->kind == Kind::kFail) plan_.remove.clear();  // they stay, for their logs
    // Nothing has trained yet, so the job is still free to give up all its nodes if it cannot have them all.
    if (fault->kind == Kind::kRestart && seen_.job.status.phase != Phase::kRecovering)
      plan_.status.phase = Phase::kPending;
  }

  bool waits_for_predecessors() {
    if (is_recovering() || std::ranges::count(ranks_, nullptr) == 0) return false;
    if (std::ranges::none_of(predecessors_, [&](const Pod* pod) { return may_still_save(*pod, seen_); }))
      return false;
    wait("Waiting", "waiting for the earlier pods of this name to save and stop");
    return true;
  }

  bool backs_off() const {
    std::vector<int64_t> steps;
    Time latest;
    for (const Recovery& recovery : plan_.status.recoveries) {
      if (recovery.time - latest > kUnrelatedAfter) steps.clear();
      if (cause_named(recovery.cause) == Cause::kResized) continue;
      steps.push_back(recovery.step);
      latest = recovery.time;
    }
    return seen_.now < latest + restart_delay(steps);
  }

  /// After an upgrade the job keeps its pods until it needs a new one, whose trainer may not match theirs.
  bool renews_old_pods() {
    const auto is_old = [&](const Pod* pod) {
      return pod != nullptr && pod->release != seen_.job.pod_template.release;
    };
    if (std::ranges::all_of(ranks_, is_old) || std::ranges::none_of(ranks_, is_old)) return false;
    for (const Pod* pod : usable_) {
      if (is_old(pod)) remove_pod(plan_, *pod, false);
    }
    ++plan_.status.pod_generation;
    return true;
  }

  void create_missing_pods() {
    if (const auto& refusal = seen_.refusal; refusal && refusal->is_fresh(seen_.now)) {
      wait_or_fail_for(*refusal);
      return;
    }
    plan_.pod_group = group_for_new_pods(seen_);
    if (waits_for_vacancy()) return;
    Placement placement = place(ranks_, seen_);
    if (placement.pods.empty()) {
      wait_for_room(placement);
    } else if (std::ranges::any_of(placement.pods,
                                   [&](const NewPod& pod) { return is_name_taken(pod, seen_); })) {
      ++plan_.status.pod_generation;  // a pod of that name has moved to another rank
    } else {
      plan_.create = std::move(placement.pods);
      if (plan_.status.phase != Phase::kPending && !is_recovering()) wait("Creating", "creating the pods");
    }
  }

  void wait_or_fail_for(const Refusal& refusal) {
    const std::string waiting = "waiting until the API server allows the job's pods: " + refusal.message;
    if (!refusal.is_permanent) {
      give_back("PodRefused", waiting);
    } else if (is_recovering()) {  // its template has made pods, and cannot have been edited since
      wait("PodRefused", waiting + ". It took them before, so check the chart's jobDefaults and any webhook");
    } else {
      end_attempt(plan_, Phase::kFailed, "InvalidPod",
                  "spec.template: the API server refuses the pod. " + refusal.message +
                      ". If the template has no such field, check the chart's jobDefaults");
    }
  }

  void wait_for_room(const Placement& placement) {
    if (placement.needs_banned_nodes) {
      std::erase_if(plan_.status.bans, [](const Ban& each) { return !each.is_cleared; });
      plan_.events.push_back(
          {true, "BansLifted", "no other node is free, so it goes back to those that it left"});
      return;
    }
    const std::string remark = claim(placement.awaited);
    const std::vector<Recovery>& recoveries = plan_.status.recoveries;
    plan_.claims.is_starved =
        is_recovering() && !recoveries.empty() && seen_.now - recoveries.back().time > kStarvedAfter;
    // Two such jobs could each hold what the other lacks.
    if (plan_.claims.is_starved && seen_.ahead.is_starved) plan_.status.phase = Phase::kPending;
    give_back("TooFewNodes", placement.shortage + remark);
  }

  /// A job's priority and size are only its author's word until quotas and policies have seen its pods.
  /// Returns what to add to the job's message.
  std::string claim(const std::vector<std::string>& nodes) {
    if (nodes.empty()) return "";
    const int count =
        is_recovering() ? static_cast<int>(std::ranges::count(ranks_, nullptr)) : spec_.min_nodes;
    plan_.trial = Trial{{0, nodes.front(), plan_.status.pod_generation}, count};
    if (seen_.objection.empty()) {
      plan_.claims.awaited.insert(nodes.begin(), nodes.end());
      return "";
    }
    plan_.claims.awaited_in[seen_.job.ns].insert(nodes.begin(), nodes.end());
    return ". Other namespaces' jobs may go first, since its pods would be refused now: " + seen_.objection;
  }

  /// A job that has not started holds all its nodes or none. One that is recovering keeps its survivors.
  void give_back(const std::string& reason, const std::string& message) {
    if (!is_recovering()) release_pods(plan_, seen_, false);
    wait(reason, message);
  }

  bool waits_for_vacancy() {
    const Vacancy vacancy = vacancy_in(plan_.pod_group, seen_);
    if (vacancy == Vacancy::kBlocked) {
      release_pods(plan_, seen_, false);
      wait("Requeued", "Kueue still counts a pod that was given up, so the whole job queues again");
    }
    return vacancy != Vacancy::kOpen;
  }

  /// While another system chooses the nodes.
  void wait_for_nodes() {
    const Pod& pod = **std::ranges::find_if(ranks_, lacks_node);
    const int64_t lacking = std::ranges::count_if(ranks_, lacks_node);
    const bool holds_some_in_vain = lacking < std::ssize(ranks_) && pod.unschedulable_since &&
                                    seen_.now - *pod.unschedulable_since > kPartialSetPatience;
    if (pod.reason == "SchedulingGated" && !pod.group.empty()) {
      wait("Queued", formatted("waiting in Kueue's queue {}; kubectl describe workload {} says why",
                               spec_.placement.queue, pod.group));
    } else if (holds_some_in_vain && !is_recovering()) {
      give_back("TooFewNodes", "only some of the pods got nodes, so all are given back for another try");
    } else if (pod.unschedulable_since) {
      wait("TooFewNodes", formatted("the scheduler has no node for {} of {}. {}", lacking,
                                    count_of(std::ssize(ranks_), "pod"), pod.detail));
    } else {
      wait("Waiting", "waiting for the pods to be given nodes");
    }
  }

  /// Returns whether each rank's label is on its pod and on no other, without which no attempt starts.
  bool give_out_ranks() {
    std::map<const Pod*, int> rank_of;
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) rank_of[ranks_[rank]] = rank;
    for (const Pod& pod : seen_.pods) {
      const int rank = rank_of.contains(&pod) ? rank_of[&pod] : -1;
      if (pod.job_uid != seen_.job.uid || pod.is_gone || pod.rank == rank) continue;
      plan_.label.push_back({pod.name, pod.uid, rank, pod.rankings + 1});
    }
    return plan_.label.empty();
  }

  /// One with an error, if there is one.
  const Pod* first_not_ready() const {
    auto found = std::ranges::find_if(ranks_, [](const Pod* pod) { return has_start_error(*pod); });
    if (found == ranks_.end())
      found = std::ranges::find_if(ranks_, [&](const Pod* pod) { return !is_ready(*pod, seen_); });
    return found == ranks_.end() ? nullptr : *found;
  }

  void wait_for(const Pod& pod) {
    const Seconds age = seen_.now - pod.starting_since;
    const std::string subject = formatted("pod {} on {}", pod.name, pod.node);
    if (has_start_error(pod)) {
      const std::string problem =
          formatted("{} cannot start{}: {}", subject,
                    awaits_claim(pod) ? " until its claims exist and are bound (kubectl describe pvc)" : "",
                    pod.detail);
      if (pod.reason == "InvalidImageName" || pod.reason == "ErrImageNeverPull" ||
          age > kStartErrorPatience) {
        end_attempt(plan_, Phase::kFailed, "PodCannotStart", problem);
      } else {
        wait("PodCannotStart", problem, Phase::kStarting);
      }
    } else if (contact_with(pod, seen_).silent_for >= kFirstAnswerPatience) {
      wait("Unreachable",
           formatted("cannot reach the agent in {}. Check that port {} is open to the operator", subject,
                     kAgentPort),
           Phase::kStarting);
    } else if (pod.state == Pod::State::kWaiting && age > kExplainSlowStartAfter) {
      const std::string problem = subject +
                                  " is slow to start: it is pulling an image, running an init container, or "
                                  "cannot mount a volume. kubectl describe pod shows which";
      if (pod.reason == "ContainerCreating" && age > kContainerCreationPatience) {
        end_attempt(plan_, Phase::kFailed, "PodCannotStart", "gave up after 30 minutes: " + problem);
      } else {
        wait("SlowStart", problem, Phase::kStarting);
      }
    } else if (!is_recovering()) {
      wait("Placed", "waiting for the pods to start", Phase::kStarting);
    }
  }

  void start_attempt() {
    JobStatus& status = plan_.status;
    const int size = static_cast<int>(ranks_.size());
    if (is_resize(status, size) && !status.recoveries.empty() &&
        cause_named(status.recoveries.back().cause) != Cause::kResized) {
      const Recovery fault = status.recoveries.back();
      add_recovery(status, Cause::kResized, fault.node, fault.time);
      plan_.events.push_back(
          {size < spec_.nodes, "Resized",
           formatted("going on with {} in place of {}", count_of(size, "node"), status.placement->nodes)});
    }
    if (++status.attempt == 1) status.start_time = seen_.now;
    status.members = members_hash(ranks_);
    status.nodes = size;
    const PlacementCost total = cost_of(ranks_, seen_);
    status.placement = {formatted("{}", total.cost), total.worst_tier, size};
    wait("Starting", formatted("starting attempt {} on {}", status.attempt, count_of(size, "node")),
         Phase::kStarting);
    assign(plan_, ranks_, spec_);
    plan_.predecessors.clear();
    const std::set<const Pod*> members(ranks_.begin(), ranks_.end());
    for (const Pod* pod : usable_) {
      if (!members.contains(pod) && pod->state == Pod::State::kRunning)
        plan_.agents.push_back(agent_of(*pod));
    }
  }

  Plan& plan_;
  const Observation& seen_;
  const JobSpec& spec_;
  std::vector<const Pod*> predecessors_;
  std::vector<const Pod*> usable_;
  std::vector<const Pod*> ranks_;
};

}  // namespace

void assemble(Plan& plan, const Observation& seen) { Assembly(plan, seen).run(); }

}  // namespace deepscale::op
