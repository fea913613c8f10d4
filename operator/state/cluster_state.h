#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "operator/state/observation.h"

namespace deepscale::op {

/// What a pod takes of its node.
struct Occupant {
  std::string node;
  Resources requests;
  bool is_of_a_job = false;
  std::string job_uid;

  bool operator==(const Occupant&) const = default;
};

struct PriorityClass {
  int64_t value = 0;
  bool is_default = false;
};

/// The operator's picture of the cluster: what the watches have shown, and its own writes until they do.
/// It is not thread-safe.
class ClusterState {
 public:
  explicit ClusterState(std::vector<std::string> topology_levels) : levels_(std::move(topology_levels)) {}

  void set_node(Node node);
  void remove_node(const std::string& name);

  void set_priority_class(const std::string& name, PriorityClass priority) { priorities_[name] = priority; }
  void remove_priority_class(const std::string& name) { priorities_.erase(name); }

  /// For pods that belong to no job, or have yet to be created.
  void set_occupant(const std::string& uid, Occupant occupant);
  void remove_occupant(const std::string& uid);

  /// A version that one of our writes has replaced is passed over.
  void set_job(Job job);
  void set_written_job(Job job);
  /// The same, for a write that leaves all else of the job as it is.
  void set_written_status(const std::string& uid, Json object, JobStatus status);
  /// Stands in for `set_job`, and returns true, if that version is the one that it holds.
  bool confirm_job(const std::string& uid, const std::string& version);
  void remove_job(const std::string& uid);
  void remove_all_jobs() { jobs_.clear(); }

  /// One that is gone is remembered for a while, so that its end can be explained.
  void set_pod(Pod pod, Time now);
  /// Holds the place of a pod that we created, or marks one that we ranked or deleted, until the watch shows
  /// it.
  void assume_created(Pod pod, Time now);
  void assume_ranked(const Job& job, const RankLabel& label);
  void assume_deleted(const Job& job, const std::string& pod_uid, Time deadline);
  void expire(Time now);

  /// Whether the job, one of its pods or one of their nodes has changed since this was last asked. For a
  /// pending job, also whether any node has come to suit it, or ceased to, or fails to for another reason.
  bool take_news(const std::string& job_uid);
  /// How often a change to a Node has been news to a job.
  int64_t node_wakeups() const { return node_wakeups_; }

  const NodeTable& nodes() const { return nodes_; }
  size_t job_count() const { return jobs_.size(); }
  const Job* find_job(const std::string& uid) const;
  std::vector<const Job*> jobs() const;
  int64_t priority_of(const Job& job) const;
  std::vector<Pod> pods_of(const Job& job) const { return pods_of(job.ns, job.name); }
  std::vector<Pod> pods_of(const std::string& ns, const std::string& job_name) const;
  /// Of all jobs, deleted ones too. They stay valid until the next change.
  std::vector<const Pod*> pods_where(const std::function<bool(const Pod&)>& is_wanted) const;

  /// Of a job's pods, by a quota or a policy.
  void note_refusal(const std::string& ns, Time now) { refusals_[ns] = now; }
  Time last_refusal(const std::string& ns) const;

  /// An admitted, unfinished job that writes to the same folder, or "".
  std::string output_conflict(const Job& job) const;

 private:
  struct KnownJob {
    Job job;
    std::set<std::string> replaced_versions;
    bool has_news = true;

    void note_write(const Json& written);
  };
  struct KnownPod {
    Pod pod;
    Time expires = Time::max();
  };
  using JobName = std::pair<std::string, std::string>;

  void book(const Occupant& occupant, double times);
  /// Calls `change`, and gives news to the pending jobs that see the node differently after it. Returns how
  /// many.
  int64_t tell_pending_jobs(const std::string& node, const std::function<void()>& change);
  void change_node(const std::string& name, const std::function<void()>& change);

  std::vector<std::string> levels_;
  NodeTable nodes_;
  NodeTable absent_nodes_;  // what is booked on nodes that the watch does not show, or not yet
  std::map<std::string, PriorityClass> priorities_;
  std::map<std::string, Occupant> occupants_;
  std::map<std::string, std::multiset<std::string>> jobs_on_;  // by node, the UID for each occupant
  int64_t node_wakeups_ = 0;
  std::map<std::string, Time> refusals_;
  std::map<std::string, KnownJob> jobs_;
  std::map<JobName, std::map<std::string, KnownPod>> pods_;
};

}  // namespace deepscale::op
