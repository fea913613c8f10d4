#pragma once

// An output folder's leases. In .deepscale/leases/, the file lease-N names its holder, released-N marks the
// end of that job, and heartbeats-N/ has an empty file POD_UID.ACTIVITY for each agent, which keeps changing
// its time.

#include <set>

#include "trainer-image/agent/lease/policy.h"

namespace deepscale::agent {

/// One agent's view of them. Its functions throw fs::filesystem_error.
class LeaseFiles {
 public:
  LeaseFiles(const OutputFolder& output, std::string pod_uid)
      : folder_(output.bookkeeping() / "leases"), pod_uid_(std::move(pod_uid)) {}

  Lease latest() const;
  /// Without those that stopped long ago.
  std::vector<Beat> beats(int64_t number, const std::set<std::string>& except_of_pods = {}) const;

  /// Does nothing if another agent was first. Removes what is older than the previous lease.
  void try_to_create(int64_t number, const Claimant& holder);
  void mark_released(int64_t number) const;

  /// Moves this agent's heartbeat under that lease if it is elsewhere, and returns the beat's time.
  std::chrono::nanoseconds beat(int64_t number, Activity activity);
  /// Whether somebody else has removed it.
  bool has_lost_heartbeat() const;
  void remove_heartbeat();

 private:
  fs::path entry(std::string_view prefix, int64_t number) const;

  fs::path folder_;
  std::string pod_uid_;
  fs::path heartbeat_;  // empty if there is none
};

}  // namespace deepscale::agent
