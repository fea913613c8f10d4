#include "operator/decide/assemble.h"

#include <algorithm>

#include "core/format.h"
#include "core/text.h"
#include "operator/decide/moves.h"
#include "operator/decide/place.h"
#include "operator/decide/pod_group.h"

namespace deepscale::op {
namespace {

constexpr Seconds kSchedulerPatience{10};
constexpr Seconds kShunFor{120};
constexpr Seconds kRetryRefusedAfter{10};
constexpr Seconds kFirstAnswerPatience{15};
constexpr Seconds kExplainSlowStartAfter{20};
constexpr Seconds kStartErrorPatience{900};
constexpr Seconds kContainerCreationPatience{1800};
// A kubelet reports the training container's end only once the sidecars have ended too.
constexpr Seconds kUnseenSavePatience{60};
// Long enough for an autoscaler to bring up nodes.
constexpr Seconds kPartialSetPatience{900};

using Kind = Verdict::Kind;

bool is_answering(const Contact& contact) {
  return contact.status && !contact.status->terminating && contact.silent_for == Seconds::zero();
}

/// Whether the pod waits because something went wrong, rather than because starting takes time.
bool has_start_error(const Pod& pod) {
  return pod.state == Pod::State::kWaiting && !pod.reason.empty() && pod.reason != "ContainerCreating" &&
         pod.reason != "PodInitializing";
}

/// The scheduler has no other way to say that a claim, and not the node, is at fault.
bool awaits_claim(const Pod& pod) {
  return pod.detail.find("unbound immediate PersistentVolumeClaims") != std::string::npos ||
         pod.detail.find("persistentvolumeclaim \"") != std::string::npos;
}

bool lacks_node(const Pod* pod) { return pod->node.empty(); }

class Assembly {
 public:
  Assembly(Plan& plan, const Observation& seen)
      : plan_(plan), seen_(seen), spec_(seen.job.spec), ranks_(spec_.nodes) {
    any_answers_ =
        std::ranges::any_of(seen.contacts, [](const auto& entry) { return is_answering(entry.second); });
  }

  void run() {
    sort_out_pods();
    // What changed is first written and seen, so that placement never counts on a pod that is on its way out.
    if (!plan_.remove.empty() || plan_.status.pod_generation != seen_.job.status.pod_generation) return;
    if (plan_.status.is_finished() || waits_for_predecessors() || backs_off()) return;
    if (std::ranges::count(ranks_, nullptr) > 0) {
      create_missing_pods();
    } else if (std::ranges::any_of(ranks_, lacks_node)) {
      wait_for_nodes();
    } else if (give_out_ranks()) {
      const Pod* slow = first_not_ready();
      slow == nullptr ? start_attempt() : wait_for(*slow);
    }
  }

 private:
  bool is_recovering() const { return plan_.status.phase == Phase::kRecovering; }

  void wait(const std::string& reason, const std::string& message,
            Phase unless_recovering = Phase::kPending) {
    set_phase(plan_, is_recovering() ? Phase::kRecovering : unless_recovering, reason, message);
  }

  /// Why the pod cannot take part in the next attempt, as a verdict; kContinue if it can.
  Verdict diagnose(const Pod& pod) {
    const auto uncounted = [&](Cause cause, const std::string& why) {
      return Verdict{Kind::kRestart, formatted("pod {} on {} {}", pod.name, pod.node, why), cause, pod.node};
    };
    if (pod.is_gone || pod.deadline || (pod.is_over && pod.is_disrupted))
      return uncounted(Cause::kEvicted, "was removed");
    if (pod.reason == "StartError" && pod.detail.find("deepscale-agent") != std::string::npos) {
      return {Kind::kFail,
              "spec.template: the image cannot run /opt/deepscale/bin/deepscale-agent. Build it on the "
              "trainer's image, or leave the image out. " +
                  pod.detail};
    }
    if (pod.state == Pod::State::kEnded) {
      return charge_restart(spec_.recovery, plan_.status.restarts, pod.node,
                            formatted("pod {} on {} ended: {}", pod.name, pod.node, pod.detail));
    }
    if (lacks_node(&pod) && !pod.is_over) return {};
    if (pod.state == Pod::State::kRejected ||
        (pod.unschedulable_since && seen_.now - *pod.unschedulable_since > kSchedulerPatience &&
         !awaits_claim(pod))) {
      plan_.shun[pod.node] = {pod.detail, seen_.now + kShunFor};
      return uncounted(Cause::kNodeLost, "could not run there: " + pod.detail);
    }
    const Contact contact = contact_with(pod, seen_);
    const Seconds patience =
        std::max(spec_.recovery.node_timeout, contact.status ? Seconds() : kFirstAnswerPatience);
    const bool is_silent = contact.silent_for >= patience;
    const bool node_is_down = !is_node_ready(pod, seen_);
    if (!seen_.nodes.contains(pod.node) || (is_silent && any_answers_) ||
        (node_is_down && (is_silent || pod.state == Pod::State::kWaiting))) {
      return uncounted(Cause::kNodeLost, "was lost with its node");
    }
    return {};
  }

  void sort_out_pods() {
    const int generation = plan_.status.pod_generation;
    std::optional<Verdict> fault;
    plan_.directive = {Directive::Kind::kHalt, plan_.status.attempt};
    for (const Pod& pod : seen_.pods) {
      if (pod.job_uid != seen_.job.uid) continue;
      const Verdict verdict = diagnose(pod);
      const int place = pod.planned_rank;
      const bool has_place = place >= 0 && place < spec_.nodes && ranks_[place] == nullptr;
      if (verdict.kind == Kind::kContinue && has_place) {
        ranks_[place] = &pod;
        if (pod.state == Pod::State::kRunning) plan_.agents.push_back(agent_of(pod));
        continue;
      }
      // Older pods belong to a fault that is already on record. One of this generation is a new fault, and
      // its name is taken.
      if (pod.generation >= generation) plan_.status.pod_generation = generation + 1;
      if (pod.generation >= generation && verdict.kind != Kind::kContinue && !fault) fault = verdict;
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

  /// Pods from before a suspension, or of a deleted job of this name, may be saving into the same folder.
  bool waits_for_predecessors() {
    if (is_recovering() || std::ranges::count(ranks_, nullptr) == 0) return false;
    const auto saving = std::ranges::find_if(seen_.pods, [&](const Pod& pod) {
      return !is_kept(pod, seen_.job) && !pod.is_gone && pod.state == Pod::State::kRunning &&
             is_node_ready(pod, seen_) && pod.deadline.value_or(Time::max()) > seen_.now &&
             !(pod.has_sidecars && pod.deadline &&
               seen_.now > *pod.deadline - pod.grace + kUnseenSavePatience);
    });
    if (saving == seen_.pods.end()) return false;
    wait("Waiting", "waiting for the earlier pods of this name to save and stop");
    return true;
  }

  bool backs_off() const {
    const std::vector<Recovery>& recoveries = plan_.status.recoveries;
    std::vector<int64_t> steps;
    steps.reserve(recoveries.size());
    for (const Recovery& recovery : recoveries) steps.push_back(recovery.step);
    return !recoveries.empty() && seen_.now < recoveries.back().time + restart_delay(steps);
  }

  void create_missing_pods() {
    if (seen_.refusal && seen_.refusal->is_permanent) {
      end_attempt(plan_, Phase::kFailed, "InvalidPod",
                  "spec.template: the API server refuses the pod. " + seen_.refusal->message);
      return;
    }
    if (seen_.refusal && seen_.now - seen_.refusal->time < kRetryRefusedAfter) {
      give_back("PodRefused",
                "waiting until the API server allows the job's pods: " + seen_.refusal->message);
      return;
    }
    plan_.pod_group = group_for_new_pods(seen_);
    if (waits_for_vacancy()) return;
    Placement placement = place(ranks_, seen_);
    if (placement.pods.empty()) {
      plan_.awaited = std::move(placement.awaited);
      give_back("TooFewNodes", placement.shortage);
      return;
    }
    plan_.create = std::move(placement.pods);
    if (plan_.status.phase != Phase::kPending && !is_recovering()) wait("Creating", "creating the pods");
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
    const bool holds_some_in_vain = lacking < spec_.nodes && pod.unschedulable_since &&
                                    seen_.now - *pod.unschedulable_since > kPartialSetPatience;
    if (pod.reason == "SchedulingGated" && !pod.group.empty()) {
      wait("Queued", formatted("waiting in Kueue's queue {}; kubectl describe workload {} says why",
                               spec_.placement.queue, pod.group));
    } else if (holds_some_in_vain && !is_recovering()) {
      give_back("TooFewNodes", "only some of the pods got nodes, so all are given back for another try");
    } else if (pod.unschedulable_since) {
      wait("TooFewNodes", formatted("the scheduler has no node for {} of {}. {}", lacking,
                                    count_of(spec_.nodes, "pod"), pod.detail));
    } else {
      wait("Waiting", "waiting for the pods to be given nodes");
    }
  }

  /// Returns whether every pod's label shows its rank, without which no attempt starts.
  bool give_out_ranks() {
    ranks_ = in_rank_order(ranks_, seen_);
    for (int rank = 0; rank < spec_.nodes; ++rank) {
      const Pod& pod = *ranks_[rank];
      if (pod.rank != rank) plan_.label.push_back({pod.name, pod.uid, rank});
    }
    return plan_.label.empty();
  }

  /// One with an error, if there is one.
  const Pod* first_not_ready() const {
    auto found = std::ranges::find_if(ranks_, [](const Pod* pod) { return has_start_error(*pod); });
    if (found == ranks_.end()) {
      found = std::ranges::find_if(ranks_, [&](const Pod* pod) {
        return pod->state != Pod::State::kRunning || !is_answering(contact_with(*pod, seen_));
      });
    }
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
    ++status.attempt;
    status.members = members_hash(ranks_);
    status.nodes = spec_.nodes;
    const PlacementCost total = cost_of(ranks_, seen_);
    status.placement = {formatted("{}", total.cost), total.worst_tier};
    wait("Starting", formatted("starting attempt {} on {}", status.attempt, count_of(spec_.nodes, "node")),
         Phase::kStarting);
    assign(plan_, ranks_);
  }

  Plan& plan_;
  const Observation& seen_;
  const JobSpec& spec_;
  std::vector<const Pod*> ranks_;  ///< By planned rank, until the ranks are given out.
  bool any_answers_ = false;
};

}  // namespace

void assemble(Plan& plan, const Observation& seen) { Assembly(plan, seen).run(); }

}  // namespace deepscale::op
