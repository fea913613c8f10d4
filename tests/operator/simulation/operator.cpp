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
  Plan plan = reconcile({cluster_.now,
                         job,
                         state.nodes(),
                         state.pods_of(job),
                         contacts,
                         Claim::kShared,
                         "",
                         {},
                         memory_->shunned});

  const bool changes_status = plan.status != job.status && to_json(plan.status) != to_json(job.status);
  if (changes_status) {
    const std::string what =
        formatted("{} {}: {}", phase_name(plan.status.phase), plan.status.attempt, plan.status.message);
    if (!write(what, [&] { return cluster_.write_status(job, plan.status); })) return false;
    state.set_written_job(cluster_.job);
  }
  auto before = std::exchange(memory_->agents, {});
  for (const Endpoint& agent : plan.agents) memory_->agents[agent.pod_uid] = before[agent.pod_uid];
  memory_->directive = plan.directive;
  for (const auto& [node, shun] : plan.shun) memory_->shunned[node] = shun;
  // The writes of one kind are under way at once, so a crash may leave any of them done.
  dice_.shuffle(plan.remove);
  dice_.shuffle(plan.create);
  dice_.shuffle(plan.label);
  for (const Removal& removal : plan.remove) {
    const Seconds grace = removal.may_save ? job.pod_template.grace : Seconds(1);
    if (!write("delete " + removal.uid, [&] { return cluster_.delete_pod(removal.uid, grace), true; }))
      return false;
    state.assume_deleted(job, removal.uid, removal.may_save ? Time::max() : cluster_.now);
  }
  for (const NewPod& wanted : plan.create) {
    std::optional<Pod> pod;
    const auto create = [&] { return (pod = cluster_.create_pod(pod_object(job, wanted))).has_value(); };
    if (!write(formatted("create {} on {}", pod_name(job, wanted), wanted.node), create)) return false;
    state.assume_created(*pod, cluster_.now);
  }
  for (const Ranking& ranking : plan.label) {
    if (!write(formatted("rank {} to {}", ranking.rank, ranking.uid),
               [&] { return cluster_.label_pod(ranking), true; }))
      return false;
    state.assume_ranked(job, ranking);
  }
  return changes_status || !plan.remove.empty() || !plan.create.empty() || !plan.label.empty();
}

}  // namespace deepscale::op::simulated
