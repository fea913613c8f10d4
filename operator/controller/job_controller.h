#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "operator/controller/job_driver.h"

namespace deepscale::op {

/// Has a JobDriver for each job, and runs them in the queue's order. It is not thread-safe.
class JobController {
 public:
  JobController(Environment& env, ClusterState& state, std::string master_key)
      : env_(env), state_(state), master_key_(std::move(master_key)) {}

  /// One pass over the jobs of the namespaces whose pods are `listed`. `prepare` comes before each job's
  /// turn. Returns false if the lease was lost on the way.
  bool run_pass(const std::function<bool(const std::string& ns)>& listed,
                const std::function<Preparation(const Job&)>& prepare);

  /// Those that it drives.
  std::vector<const Job*> jobs() const;

 private:
  void drop_drivers_of_deleted_jobs();
  bool is_any_urgent();

  Environment& env_;
  ClusterState& state_;
  std::string master_key_;
  std::map<std::string, JobDriver> drivers_;  // by the job's UID
  std::vector<std::unique_ptr<Task>> abandoned_;
};

}  // namespace deepscale::op
