#include "tests/operator/simulation/operator.h"

#include "lib/base/format.h"

namespace deepscale::op::simulated {

void Operator::tick() {
  if (cluster_.now < returns_at_) return;
  if (!memory_) memory_ = {cluster_.list()};
  catch_up();
  call_agents();
  for (int round = 0; round < 5 && decide(); ++round) {
  }
  if (cluster_.now < returns_at_) memory_.reset();
}

void Operator::catch_up() {
  for (auto& changes : cluster_.undelivered) {
    if (dice_.chance(adversity.stale)) continue;
    for (; !changes.empty() && !dice_.chance(adversity.stale / 4); changes.pop_front())
      changes.front()(memory_->state);
  }
  memory_->state.expire(cluster_.now);
}

void Operator::call_agents() {
  const Time now = cluster_.now;
  for (auto& [uid, known] : memory_->agents) {
    Contact& contact = known.contact;
    if (!dice_.chance(adversity.stale)) {
      const std::optional<AgentStatus> answer = cluster_.call(uid, memory_->directive);
      const auto& before = contact.status;
      if (answer && (!before || before->state != answer->state || before->attempt != answer->attempt))
        known.state_changed = now;
      if (answer && before && answer->progress.step > 0 && answer->progress.step != before->progress.step)
        known.stepped = now;
      if (answer) contact.status = answer;
      if (answer) known.asked = now;
      known.silent_since =
          answer ? std::nullopt : std::optional(known.silent_since.value_or(now - Seconds(0.5)));
      contact.silent_for = now - known.silent_since.value_or(now);
    }
    contact.since_asked = now - known.asked;
    contact.since_state_changed = now - known.state_changed;
    contact.since_step = now - known.stepped;
  }
}

bool Operator::write(const std::string& what, const std::function<bool()>& apply) {
  const bool fails = dice_.chance(adversity.failed_write);
  const bool is_applied = (!fails || dice_.chance(50)) && apply();
  const bool crashes = dice_.chance(adversity.crash);
  if (crashes) returns_at_ = cluster_.now + Seconds(1 + dice_.below(3));
  log += formatted("{:g} {}{}{}{}\n", cluster_.now.time_since_epoch().count(), what,
                   is_applied ? "" : " [not applied]", fails ? " [fails]" : "", crashes ? " [crash]" : "");
  return is_applied && !fails && !crashes;
}

bool Operator::decide() {
  ClusterState& state = memory_->state;
  const Job& job = *state.find_job(cluster_.job.uid);
  std::map<std::string, Contact> contacts;
  for (const auto& [uid, known] : memory_->agents) contacts[uid] = known.contact;
  Decision decision = reconcile({cluster_.now,
                                 job,
                                 state.nodes(),
                                 state.pods_of(job),
                                 contacts,
                                 VolumeAccess::kShared,
                                 "",
                                 {},
                                 memory_->backoffs});

  const bool changes_status =
      decision.status != job.status && to_json(decision.status) != to_json(job.status);
  if (changes_status) {
    const std::string what = formatted("{} {}: {}", phase_name(decision.status.phase),
                                       decision.status.attempt, decision.status.message);
    if (!write(what, [&] { return cluster_.write_status(job, decision.status); })) return false;
    state.set_written_job(cluster_.job);
  }
  auto before = std::exchange(memory_->agents, {});
  for (const Endpoint& agent : decision.agents.endpoints)
    memory_->agents[agent.pod_uid] = before[agent.pod_uid];
  memory_->directive = decision.agents.directive;
  for (const auto& [node, backoff] : decision.nodes.backoffs) memory_->backoffs[node] = backoff;
  // The writes of one kind are under way at once, so a crash may leave any of them done.
  dice_.shuffle(decision.pods.remove);
  dice_.shuffle(decision.pods.create);
  dice_.shuffle(decision.pods.label);
  for (const PodDeletion& deletion : decision.pods.remove) {
    const Seconds grace = deletion.may_save ? job.pod_template.grace : Seconds(1);
    if (!write("delete " + deletion.uid, [&] { return cluster_.delete_pod(deletion.uid, grace), true; }))
      return false;
    state.assume_deleted(job, deletion.uid, deletion.may_save ? Time::max() : cluster_.now);
  }
  for (const NewPod& wanted : decision.pods.create) {
    std::optional<Pod> pod;
    const auto create = [&] { return (pod = cluster_.create_pod(pod_object(job, wanted))).has_value(); };
    if (!write(formatted("create {} on {}", pod_name(job, wanted), wanted.node), create)) return false;
    state.assume_created(*pod, cluster_.now);
  }
  for (const RankLabel& label : decision.pods.label) {
    if (!write(formatted("rank {} to {}", label.rank, label.uid),
               [&] { return cluster_.label_pod(label), true; }))
      return false;
    state.assume_ranked(job, label);
  }
  return changes_status || !decision.pods.remove.empty() || !decision.pods.create.empty() ||
         !decision.pods.label.empty();
}

}  // namespace deepscale::op::simulated
