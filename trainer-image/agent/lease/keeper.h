#pragma once

#include <memory>
#include <optional>

#include "trainer-image/agent/launch/launchers.h"
#include "trainer-image/agent/lease/policy.h"
#include "trainer-image/agent/record/background.h"

namespace deepscale::agent {

struct LeaseStatus {
  enum class State {
    kPending,
    kGranted,     ///< Also where the volume cannot hold a lease, which must not stop a job.
    kSuperseded,  ///< By a later attempt of this job.
    kDenied,      ///< Another job has the folder.
  };
  State state = State::kPending;
  std::string message;  ///< For the user, if there is anything to say.
};

/// Takes and keeps the output folder's lease, as policy.h describes. It is for the main thread, and leaves
/// the volume to a thread of its own.
class LeaseKeeper {
 public:
  /// A spare, or a pod that waits for its attempt, keeps its job's lease alive too.
  explicit LeaseKeeper(const Options& options);

  /// Waits briefly, so that a restart seldom has to ask twice.
  void acquire(const NodeContext& node);
  /// For the attempt of the last `acquire`.
  LeaseStatus status() const;

  void set_activity(Activity activity);

  /// Ends this agent's heartbeat. Once the job is over, a successor need not wait for those of lost nodes.
  void release(bool job_is_over);

 private:
  struct Shared;
  class Worker;

  std::shared_ptr<Shared> shared_;
  std::optional<Background> background_;  // none if no other job can see the folder
};

}  // namespace deepscale::agent
