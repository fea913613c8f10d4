#pragma once

#include "operator/controller/job_controller.h"
#include "tests/operator/simulation/cluster.h"

namespace deepscale::op::simulated {

/// How badly the operator is served, each as a percentage.
struct Adversity {
  int stale = 0;         ///< A change, an agent's answer or a task is held back.
  int failed_write = 0;  ///< Half of these are applied all the same.
  int crash = 0;         ///< After a write that changed something.
};

/// The operator's process: the real JobController, in an Environment of one thread that goes by the dice.
class Operator : private Environment {
 public:
  Operator(Cluster& cluster, Dice& dice);

  void tick();
  void note(const std::string& what);

  Adversity adversity;
  /// The one job after whose writes of mere progress it may crash. If it did after all jobs', no operator
  /// would live long enough to find a node silent.
  std::string followed_job;
  std::string log;

 private:
  struct Agent {
    Contact contact;
    std::optional<Time> silent_since;
    Time asked, state_changed, stepped;
  };
  struct Agents {
    std::map<std::string, Agent> by_pod;
    Directive directive;
    bool has_news = false;
  };

  Time now() const override { return cluster_.now; }
  std::chrono::steady_clock::time_point steady_now() const override;
  bool may_act() const override { return cluster_.now >= returns_at_; }
  void wake() override { is_woken_ = true; }
  std::unique_ptr<Task> start(Work work, bool wakes) override;
  void in_parallel(size_t count, const std::function<void(size_t)>& each) override;

  std::optional<Json> get(const kube::Resource& resource, const std::string& ns,
                          const std::string& name) override;
  kube::Listing list(const kube::Resource&, const kube::Selection&) override { return {}; }
  Json create(const kube::Resource& resource, const std::string& ns, Json object) override;
  void create_as_dry_run(const kube::Resource&, const std::string&, const Json&) override {}
  Json replace_status(const kube::Resource&, const std::string& ns, const Json& object) override;
  void merge_patch(const kube::Resource& resource, const std::string& ns, const std::string& name,
                   const Json& patch) override;
  void patch_status(const kube::Resource&, const std::string&, const std::string&, const Json&) override {}
  void remove(const kube::Resource&, const std::string& ns, const std::string& name,
              const kube::DeleteOptions& options) override;

  void direct(const rpc::JobIdentity& job, const AgentOrders& orders, std::optional<Seconds>) override;
  void forget(const std::string& job_uid) override { agents_.erase(job_uid); }
  std::map<std::string, Contact> contacts(const std::string& job_uid) const override;
  bool take_news(const std::string& job_uid) override;

  void catch_up();
  void call(Agents& agents);
  /// `apply` returns whether it changed anything, and so does this. Throws ApiError if the write fails or the
  /// operator dies of it.
  bool write(const std::string& what, const std::function<bool()>& apply, bool may_crash = true);

  Cluster& cluster_;
  Dice& dice_;
  std::map<std::string, Json> stored_;  // Secrets and ConfigMaps, by name
  Time returns_at_;
  bool is_woken_ = false;
  // What a crash loses.
  std::map<std::string, Agents> agents_;  // by the job's UID
  std::optional<ClusterState> state_;
  std::optional<JobController> controller_;
};

}  // namespace deepscale::op::simulated
