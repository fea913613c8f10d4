#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "lib/kube/watch_cache.h"
#include "operator/controller/call.h"
#include "operator/controller/scope.h"
#include "operator/state/cluster_state.h"

namespace deepscale::op {

/// Gives each unfinished job its NetworkPolicy, and restores one that was deleted or changed. The job and its
/// pods own it together, so it goes with the last of them, even if no operator runs. Its calls run on other
/// threads. It is not thread-safe.
class NetworkPolicies {
 public:
  NetworkPolicies(kube::Client& client, const Scope& scope, std::string operator_ns,
                  const ClusterState& state, Environment& env);

  /// Call it before each decision for the job; it looks once a second, or among many jobs less often unless
  /// the policy has changed. If the policy cannot be written, a job that has never started gets the refusal
  /// for which its pods must wait. Any other gets an Event, and goes on training and recovering.
  Preparation keep(const Job& job, Time now);

  /// Call it once in each pass. The garbage collector takes a policy too early if the job is deleted in the
  /// foreground, or before the pods that last longest have become owners.
  void keep_for_deleted_jobs(Time now);

 private:
  struct Look {
    Time next;
    Time next_if_unchanged;
    std::string trouble;
    std::string ns;
    std::string job_name;
    Json policy;
    bool has_result = false;
    std::unique_ptr<Call> call;
  };

  void hasten_changed();
  /// Concludes the look's call if that has ended. Returns whether it has none left.
  static bool follow(Look& look);
  /// Unless its policy is in place. The job, if there is one, gets an Event for new trouble.
  void restore(Look& look, const Job* to_warn);
  bool is_in_place(const std::string& ns, const Json& wanted) const;

  kube::Client& client_;
  std::string operator_ns_;
  const ClusterState& state_;
  Environment& env_;
  std::mutex mutex_;
  std::set<std::pair<std::string, std::string>>
      changed_;                        // the jobs whose policies have, by namespace and name
  std::map<std::string, Look> looks_;  // by the job's UID
  std::map<std::string, std::unique_ptr<kube::WatchCache>> caches_;  // by namespace, or "" for all
};

}  // namespace deepscale::op
