#include "tests/operator/simulation/operator.h"

#include <spdlog/spdlog.h>

#include <numeric>

#include "lib/base/format.h"

namespace deepscale::op::simulated {
namespace {

/// It runs, all at once, at one of the times that it is looked at.
class DeferredTask : public Task {
 public:
  DeferredTask(Environment::Work work, std::function<bool()> is_late)
      : work_(std::move(work)), is_late_(std::move(is_late)) {}

  bool ends_within(std::chrono::milliseconds) override {
    if (work_ && !is_late_()) std::exchange(work_, nullptr)({});
    return !work_;
  }

 private:
  Environment::Work work_;
  std::function<bool()> is_late_;
};

}  // namespace

Operator::Operator(Cluster& cluster, Dice& dice) : cluster_(cluster), dice_(dice) {
  spdlog::set_level(spdlog::level::off);
}

void Operator::note(const std::string& what) {
  log += formatted("{:g} {}\n", now().time_since_epoch().count(), what);
}

void Operator::tick() {
  if (!may_act()) return;
  if (!controller_)
    controller_.emplace(static_cast<Environment&>(*this), state_.emplace(cluster_.list()), "master key");
  catch_up();
  for (auto& [job_uid, agents] : agents_) call(agents);
  is_woken_ = true;
  for (int pass = 0; pass < 5 && std::exchange(is_woken_, false); ++pass)
    controller_->run_pass([](const std::string&) { return true; }, [](const Job&) { return Preparation(); });
  if (!may_act()) controller_.reset();  // its drivers forget their agents
}

void Operator::catch_up() {
  for (auto& changes : cluster_.undelivered) {
    if (dice_.chance(adversity.stale)) continue;
    for (; !changes.empty() && !dice_.chance(adversity.stale / 4); changes.pop_front())
      changes.front()(*state_);
  }
}

void Operator::call(Agents& agents) {
  agents.has_news = true;
  const Time now = cluster_.now;
  for (auto& [uid, known] : agents.by_pod) {
    Contact& contact = known.contact;
    if (!dice_.chance(adversity.stale)) {
      const std::optional<AgentStatus> answer = cluster_.call(uid, agents.directive);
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

void Operator::direct(const rpc::JobIdentity& job, const AgentOrders& orders, std::optional<Seconds>) {
  Agents& agents = agents_[job.uid];
  agents.directive = orders.directive;
  auto before = std::exchange(agents.by_pod, {});
  for (const Endpoint& agent : orders.endpoints)
    agents.by_pod[agent.pod_uid] = std::move(before[agent.pod_uid]);
}

std::map<std::string, Contact> Operator::contacts(const std::string& job_uid) const {
  std::map<std::string, Contact> all;
  if (!agents_.contains(job_uid)) return all;
  for (const auto& [uid, known] : agents_.at(job_uid).by_pod) all[uid] = known.contact;
  return all;
}

bool Operator::take_news(const std::string& job_uid) {
  return agents_.contains(job_uid) && std::exchange(agents_.at(job_uid).has_news, false);
}

std::chrono::steady_clock::time_point Operator::steady_now() const {
  return std::chrono::steady_clock::time_point(
      std::chrono::round<std::chrono::seconds>(now().time_since_epoch()));
}

std::unique_ptr<Task> Operator::start(Work work, bool wakes) {
  is_woken_ = is_woken_ || wakes;
  return std::make_unique<DeferredTask>(std::move(work), [this] { return dice_.chance(adversity.stale); });
}

void Operator::in_parallel(size_t count, const std::function<void(size_t)>& each) {
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  dice_.shuffle(order);  // so that a crash may leave any of them done
  for (const size_t index : order) each(index);
}

bool Operator::write(const std::string& what, const std::function<bool()>& apply, bool may_crash) {
  if (!may_act()) throw kube::ApiError(0, "", "the operator is dead");
  const bool fails = dice_.chance(adversity.failed_write);
  const bool is_applied = (!fails || dice_.chance(50)) && apply();
  const bool crashes = is_applied && may_crash && dice_.chance(adversity.crash);
  if (crashes) returns_at_ = now() + Seconds(1 + dice_.below(3));
  is_woken_ = is_woken_ || is_applied;  // by the watch
  note(what + (is_applied ? "" : " [not applied]") + (fails ? " [fails]" : "") + (crashes ? " [crash]" : ""));
  if (fails || crashes) throw kube::ApiError(0, "", "no answer");
  return is_applied;
}

std::optional<Json> Operator::get(const kube::Resource& resource, const std::string&,
                                  const std::string& name) {
  if (resource.plural == "persistentvolumeclaims")
    return Json{{"spec", {{"accessModes", Json::array({"ReadWriteMany"})}}}};
  return stored_.contains(name) ? std::optional(stored_.at(name)) : std::nullopt;
}

Json Operator::create(const kube::Resource& resource, const std::string& ns, Json object) {
  if (resource.plural == "events") return {};
  const std::string name = text_at(object, "metadata.name");
  const auto apply = [&] {
    return resource.plural == "pods" ? cluster_.create_pod(ns, object)
                                     : stored_.try_emplace(name, object).second;
  };
  if (!write(formatted("create {} {}", name, entry_at(object, "metadata.annotations", kNodeAnnotation)),
             apply))
    throw kube::ApiError(409, "AlreadyExists", name);
  return object;
}

Json Operator::replace_status(const kube::Resource&, const std::string&, const Json& object) {
  Job& job = cluster_.trainings.at(text_at(object, "metadata.name")).job;
  const auto is_same = [&](const char* path) { return at_path(object, path) == at_path(job.object, path); };
  const auto apply = [&] {
    if (!is_same("metadata.resourceVersion")) return false;
    cluster_.write_status(job, object["status"]);
    return true;
  };
  const bool is_routine = is_same("status.phase") && is_same("status.message") && !is_same("status.progress");
  const std::string what = formatted("{} is {} {}: {}", job.name, text_at(object, "status.phase"),
                                     integer_at(object, "status.attempt"), text_at(object, "status.message"));
  if (!write(what, apply, !is_routine || job.name == followed_job))
    throw kube::ApiError(409, "Conflict", job.name);
  return job.object;
}

void Operator::merge_patch(const kube::Resource& resource, const std::string&, const std::string& name,
                           const Json& patch) {
  if (resource.plural != "pods") {
    write("patch " + name, [&] { return std::exchange(stored_.at(name), patch) != patch; });
  } else if (!write(formatted("label {} with rank {}", name, entry_at(patch, "metadata.labels", kRankLabel)),
                    [&] { return cluster_.patch_pod(patch); })) {
    throw kube::ApiError(404, "NotFound", name);
  }
}

void Operator::remove(const kube::Resource&, const std::string&, const std::string& name,
                      const kube::DeleteOptions& options) {
  write("delete " + name, [&] { return cluster_.delete_pod(options.uid, options.grace_seconds); });
}

}  // namespace deepscale::op::simulated
