#pragma once

#include <memory>
#include <vector>

#include "operator/resources/job.h"

namespace deepscale::op {

/// What the operator tells Prometheus. The loop sets it, and any thread may read it.
///
/// A job's figures come from its status alone, so its counters go on where they were after a restart or a
/// change of leader, and they end with the job.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  /// Call it after each pass over all the jobs. From the first, this replica shows as the leader.
  void note_pass(const std::vector<const Job*>& jobs, size_t nodes, Seconds duration, Time now,
                 int64_t node_wakeups = 0);

  /// It leads no more, and shows no jobs.
  void stand_by();

  /// In Prometheus's text format.
  std::string text() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace deepscale::op
