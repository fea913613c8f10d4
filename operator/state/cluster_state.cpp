#include "operator/state/cluster_state.h"

#include <algorithm>

#include "lib/placement/node_usage.h"
#include "lib/placement/nvlink.h"

namespace deepscale::op {
namespace {

constexpr Seconds kRememberFor{60};

std::string version_of(const Json& object) { return text_at(object, "metadata.resourceVersion"); }

bool is_in_use(const NodeState& state) {
  return std::ranges::any_of(state.used, [](const auto& amount) { return amount.second != 0; });
}

/// All that placement takes from a node for this job.
std::string as_seen_by(const Job& job, const NodeState& state) {
  const auto objection = [&](const Resources& used) {
    return why_ineligible(state.node, used, job.pod_template.spec, job.pod_template.requests);
  };
  std::string lasting = objection(state.used_by_others);
  if (!lasting.empty()) return lasting;
  return objection(state.used) + "/" + domain_at(state.node, state.location, job.spec.placement.within) +
         "/" + nvlink_domain(state.node);
}

}  // namespace

void ClusterState::set_node(Node node) {
  const std::string name = node.name;
  change_node(name, [&] {
    if (auto absent = absent_nodes_.extract(name)) nodes_.insert(std::move(absent));
    NodeState& state = nodes_[name];
    state.location = locate(node, levels_);
    state.gpus = planner::hardware_of(node.labels);
    state.node = std::move(node);
  });
}

void ClusterState::remove_node(const std::string& name) {
  change_node(name, [&] {
    auto known = nodes_.extract(name);
    if (known && is_in_use(known.mapped())) absent_nodes_.insert(std::move(known));
  });
}

void ClusterState::change_node(const std::string& name, const std::function<void()>& change) {
  node_wakeups_ += tell_pending_jobs(name, change);
  if (!jobs_on_.contains(name)) return;
  for (const std::string& uid : jobs_on_.at(name)) {
    const auto known = jobs_.find(uid);
    if (known != jobs_.end() && !std::exchange(known->second.has_news, true)) ++node_wakeups_;
  }
}

int64_t ClusterState::tell_pending_jobs(const std::string& node, const std::function<void()>& change) {
  const auto view_of = [&](const Job& job) {
    const auto found = nodes_.find(node);
    return found == nodes_.end() ? "" : as_seen_by(job, found->second);
  };
  std::vector<std::pair<KnownJob*, std::string>> before;
  for (auto& [uid, known] : jobs_) {
    if (!known.has_news && known.job.status.phase == Phase::kPending)
      before.emplace_back(&known, view_of(known.job));
  }
  change();
  int64_t told = 0;
  for (const auto& [known, view] : before) {
    known->has_news = view != view_of(known->job);
    if (known->has_news) ++told;
  }
  return told;
}

void ClusterState::book(const Occupant& occupant, double times) {
  tell_pending_jobs(occupant.node, [&] {
    const auto node = nodes_.find(occupant.node);
    NodeState& state = node == nodes_.end() ? absent_nodes_[occupant.node] : node->second;
    add(state.used, occupant.requests, times);
    if (!occupant.is_of_a_job) add(state.used_by_others, occupant.requests, times);
    if (node == nodes_.end() && !is_in_use(state)) absent_nodes_.erase(occupant.node);
  });
  if (occupant.job_uid.empty()) return;
  std::multiset<std::string>& uids = jobs_on_[occupant.node];
  times > 0 ? uids.insert(occupant.job_uid) : uids.erase(uids.find(occupant.job_uid));
  if (uids.empty()) jobs_on_.erase(occupant.node);
}

void ClusterState::set_occupant(const std::string& uid, Occupant occupant) {
  if (const auto known = occupants_.find(uid); known != occupants_.end() && known->second == occupant) return;
  remove_occupant(uid);
  book(occupants_[uid] = std::move(occupant), 1);
}

void ClusterState::remove_occupant(const std::string& uid) {
  if (const auto old = occupants_.extract(uid)) book(old.mapped(), -1);
}

void ClusterState::set_job(Job job) {
  KnownJob& known = jobs_[job.uid];
  if (known.replaced_versions.contains(version_of(job.object))) return;
  known = {std::move(job)};
}

void ClusterState::KnownJob::note_write(const Json& written) {
  replaced_versions.insert(version_of(job.object));
  replaced_versions.erase(version_of(written));  // a write that changes nothing keeps the version
  has_news = true;
}

void ClusterState::set_written_job(Job job) {
  KnownJob& known = jobs_.at(job.uid);
  known.note_write(job.object);
  known.job = std::move(job);
}

void ClusterState::set_written_status(const std::string& uid, Json object, JobStatus status) {
  KnownJob& known = jobs_.at(uid);
  known.note_write(object);
  known.job.object = std::move(object);
  known.job.status = std::move(status);
}

bool ClusterState::confirm_job(const std::string& uid, const std::string& version) {
  const auto known = jobs_.find(uid);
  if (known == jobs_.end() || version_of(known->second.job.object) != version) return false;
  known->second.replaced_versions.clear();
  return true;
}

bool ClusterState::take_news(const std::string& job_uid) {
  return std::exchange(jobs_.at(job_uid).has_news, false);
}

void ClusterState::remove_job(const std::string& uid) { jobs_.erase(uid); }

void ClusterState::set_pod(Pod pod, Time now) {
  if (pod.is_gone || pod.is_over || pod.is_request()) {
    remove_occupant(pod.uid);
  } else {
    set_occupant(pod.uid, {pod.node, pod.requests, true, pod.job_uid});
  }
  if (const auto owner = jobs_.find(pod.job_uid); owner != jobs_.end()) owner->second.has_news = true;
  KnownPod& known = pods_[{pod.ns, pod.job_name}][pod.uid];
  if (!pod.deadline) pod.deadline = known.pod.deadline;  // no deletion is ever undone
  if (pod.rankings < known.pod.rankings) {
    pod.rank = known.pod.rank;
    pod.rankings = known.pod.rankings;
  }
  if (pod.is_gone) pod.gone_since = known.pod.is_gone ? known.pod.gone_since : now;
  known.expires = pod.is_gone ? now + kRememberFor : Time::max();
  known.pod = std::move(pod);
}

void ClusterState::assume_created(Pod pod, Time now) {
  auto& pods = pods_[{pod.ns, pod.job_name}];
  const std::string uid = pod.uid;
  if (pods.contains(uid)) return;
  set_pod(std::move(pod), now);
  pods.at(uid).expires = now + kRememberFor;
}

void ClusterState::assume_ranked(const Job& job, const RankLabel& label) {
  auto& pods = pods_[{job.ns, job.name}];
  const auto known = pods.find(label.uid);
  if (known == pods.end()) return;
  known->second.pod.rank = label.rank;
  known->second.pod.rankings = label.number;
}

void ClusterState::assume_deleted(const Job& job, const std::string& pod_uid, Time deadline) {
  for (const std::string& name : {job.name, job.name + kRequestSuffix}) {
    auto& pods = pods_[{job.ns, name}];
    const auto known = pods.find(pod_uid);
    if (known != pods.end() && !known->second.pod.deadline) known->second.pod.deadline = deadline;
  }
}

void ClusterState::expire(Time now) {
  for (auto& [name, pods] : pods_) {
    std::erase_if(pods, [&](const auto& entry) {
      if (entry.second.expires <= now) remove_occupant(entry.first);
      return entry.second.expires <= now;
    });
  }
  std::erase_if(pods_, [](const auto& entry) { return entry.second.empty(); });
}

const Job* ClusterState::find_job(const std::string& uid) const {
  const auto known = jobs_.find(uid);
  return known == jobs_.end() ? nullptr : &known->second.job;
}

int64_t ClusterState::priority_of(const Job& job) const {
  const std::string wanted = text_at(job.pod_template.spec, "priorityClassName");
  for (const auto& [name, priority] : priorities_) {
    if (wanted.empty() ? priority.is_default : name == wanted) return priority.value;
  }
  return 0;
}

std::vector<const Job*> ClusterState::jobs() const {
  std::vector<const Job*> all;
  all.reserve(jobs_.size());
  for (const auto& [uid, known] : jobs_) all.push_back(&known.job);
  return all;
}

std::vector<Pod> ClusterState::pods_of(const std::string& ns, const std::string& job_name) const {
  std::vector<const Pod*> found;
  if (const auto pods = pods_.find({ns, job_name}); pods != pods_.end()) {
    for (const auto& [uid, known] : pods->second) found.push_back(&known.pod);
  }
  // Newest first, so that of two pods with one rank the replacement is met first.
  std::ranges::sort(found, {}, [](const Pod* pod) { return std::pair(-pod->generation, pod->rank); });
  std::vector<Pod> result;
  result.reserve(found.size());
  for (const Pod* pod : found) result.push_back(*pod);
  return result;
}

std::vector<const Pod*> ClusterState::pods_where(const std::function<bool(const Pod&)>& is_wanted) const {
  std::vector<const Pod*> found;
  for (const auto& [name, pods] : pods_) {
    for (const auto& [uid, known] : pods) {
      if (is_wanted(known.pod)) found.push_back(&known.pod);
    }
  }
  return found;
}

Time ClusterState::last_refusal(const std::string& ns) const {
  return refusals_.contains(ns) ? refusals_.at(ns) : Time();
}

std::string ClusterState::output_conflict(const Job& job) const {
  for (const auto& [uid, known] : jobs_) {
    const Job& other = known.job;
    if (uid != job.uid && other.ns == job.ns &&
        other.pod_template.output_place == job.pod_template.output_place &&
        other.status.phase != Phase::kNew && !other.status.is_finished() && !other.is_deleted) {
      return other.name;
    }
  }
  return "";
}

}  // namespace deepscale::op
