#pragma once

#include <set>
#include <string>
#include <vector>

#include "operator/state/cluster_state.h"

namespace deepscale::op {

/// The jobs' UIDs, in the order in which they may take nodes. Recovering jobs come first, since their nodes
/// stand idle. Then by priority, running ones first, and by age.
std::vector<std::string> queue_order(const ClusterState& state);

/// Says which waiting jobs may begin to create pods, in one pass over the jobs.
///
/// One job begins in a pass, so that a flood of new ones delays no recovery. A retry after the API server's
/// refusal takes only its own namespace's turn for retries: among many such jobs one is always due.
class StartGate {
 public:
  bool admits(const std::string& ns, bool is_retry) const {
    return !one_has_begun_ && !is_held_ && !creating_in_.contains(ns) &&
           !(is_retry && retried_in_.contains(ns));
  }

  /// Two jobs that create pods under one quota could each be left with a part of them.
  void note_creating(const std::string& ns) { creating_in_.insert(ns); }

  void note_begun(const std::string& ns, bool is_retry) {
    if (is_retry) retried_in_.insert(ns);
    if (!is_retry) one_has_begun_ = true;
  }

  /// For the rest of the pass, as while a job ahead has yet to say which nodes it keeps.
  void hold() { is_held_ = true; }

  /// If so, others may be waiting for the next pass.
  bool has_any_begun() const { return one_has_begun_ || !retried_in_.empty(); }

 private:
  bool one_has_begun_ = false;
  bool is_held_ = false;
  std::set<std::string> creating_in_;
  std::set<std::string> retried_in_;
};

}  // namespace deepscale::op
