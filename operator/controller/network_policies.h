#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "lib/kube/watch_cache.h"
#include "operator/controller/scope.h"
#include "operator/state/observation.h"

namespace deepscale::op {

/// Gives each unfinished job its NetworkPolicy, and restores one that was deleted or changed. It is not
/// thread-safe.
class NetworkPolicies {
 public:
  NetworkPolicies(kube::Client& client, const Scope& scope, std::string operator_ns);

  /// Call it before each decision for the job; it looks at most once a second. If the policy cannot be
  /// written, a job that has never started gets the refusal for which its pods must wait. Any other gets an
  /// Event, and goes on training and recovering.
  std::optional<Refusal> keep(const Job& job, Time now);

 private:
  struct Look {
    Time next;
    std::string trouble;
  };

  /// Returns why it could not, or "".
  std::string restore(const Job& job);
  bool is_in_place(const std::string& ns, const Json& wanted) const;
  void warn(const Job& job, const std::string& trouble, Time now);
  void forget_old_looks(Time now);

  kube::Client& client_;
  std::string operator_ns_;
  std::map<std::string, Look> looks_;  // by the job's UID
  Time next_forgetting_;
  std::map<std::string, std::unique_ptr<kube::WatchCache>> caches_;  // by namespace, or "" for all
};

}  // namespace deepscale::op
