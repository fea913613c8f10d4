#pragma once

// Which job may write to an output folder.
//
// Each attempt takes the folder's next lease before it writes anything, and its agents keep heartbeats under
// that lease, also between attempts. That works across namespaces and clusters, and needs no locks. A later
// lease fences the agents of an earlier one, even where nothing but the volume connects them.

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/formats/output/generation.h"

namespace deepscale::agent {

struct Lease {
  int64_t number = 0;              ///< 0 if the folder has none.
  std::optional<Claimant> holder;  ///< Absent while its file is being written.
  bool is_released = false;        ///< Its job is over.

  bool is_of_job(const Claimant& self) const { return holder && holder->run == self.run; }
};

enum class Activity { kIdle, kRunning, kTerminating };

/// One agent's heartbeat.
struct Beat {
  std::string pod_uid;
  Activity activity = Activity::kIdle;
  std::chrono::nanoseconds time{};  ///< By the volume's clock.

  bool operator==(const Beat&) const = default;
};

/// What a newcomer has seen of the heartbeats under one lease.
struct LeaseObservation {
  std::vector<Beat> beats;
  Seconds lasted{};
  Seconds silent_for{};
  bool has_live_agent = false;  ///< One that is not terminating has beaten since the look before.
};

/// With another look taken in, `elapsed` after the last.
LeaseObservation observe(const std::optional<LeaseObservation>& before, std::vector<Beat> beats,
                         Seconds elapsed);

enum class LeaseAction {
  kJoin,    ///< It is this attempt's.
  kTake,    ///< Create the next one.
  kWait,    ///< For another job to end, or to show that it is alive.
  kRefuse,  ///< Another job has the folder.
  kYield,   ///< A later attempt of this job has it.
};

/// For an agent of an attempt that does not hold a lease yet.
LeaseAction choose_lease_action(const Lease& latest, const Claimant& self, const LeaseObservation& seen);

/// Whether ranks still run, by the previous lease's heartbeats of the pods outside this attempt. A lost
/// node's heartbeat is old by `now`, so it delays no restart.
bool has_unfenced_ranks(const std::vector<Beat>& outside, std::chrono::nanoseconds now);

/// A large job spreads a few heartbeats over its nodes, to spare the volume.
bool keeps_heartbeat(int node_rank, int nodes);

}  // namespace deepscale::agent
