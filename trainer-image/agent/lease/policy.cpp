#include "trainer-image/agent/lease/policy.h"

#include <algorithm>

namespace deepscale::agent {
namespace {

// A job that has just ended, or was just deleted, beats until its agents have heard of that.
constexpr Seconds kRefuseAfter{2};
// A lease that is still empty by then has lost its writer.
constexpr Seconds kLongestWrite{2};
// Long enough for a file server to fail over.
constexpr Seconds kLeaseDuration{30};
constexpr std::chrono::seconds kRecentBeat{2};
constexpr int kMostHeartbeats = 64;

}  // namespace

LeaseObservation observe(const std::optional<LeaseObservation>& before, std::vector<Beat> beats,
                         Seconds elapsed) {
  LeaseObservation seen{std::move(beats)};
  if (!before) return seen;
  seen.lasted = before->lasted + elapsed;
  seen.silent_for = before->silent_for + elapsed;
  for (const Beat& beat : seen.beats) {
    if (std::ranges::find(before->beats, beat) != before->beats.end()) continue;
    seen.silent_for = {};
    seen.has_live_agent = seen.has_live_agent || beat.activity != Activity::kTerminating;
  }
  return seen;
}

LeaseAction choose_lease_action(const Lease& latest, const Claimant& self, const LeaseObservation& seen) {
  const std::optional<Claimant>& holder = latest.holder;
  if (holder && holder->run == self.run) {
    if (holder->attempt == self.attempt) return LeaseAction::kJoin;
    return holder->attempt < self.attempt ? LeaseAction::kTake : LeaseAction::kYield;
  }
  // No two jobs have one name at a time, since it includes their cluster.
  const bool is_applied_again = holder && !self.name.empty() && holder->name == self.name;
  if (is_applied_again || latest.is_released || seen.beats.empty() || seen.silent_for >= kLeaseDuration)
    return LeaseAction::kTake;
  if (!holder) return seen.lasted >= kLongestWrite ? LeaseAction::kTake : LeaseAction::kWait;
  return seen.has_live_agent && seen.lasted >= kRefuseAfter ? LeaseAction::kRefuse : LeaseAction::kWait;
}

bool has_unfenced_ranks(const std::vector<Beat>& outside, std::chrono::nanoseconds now) {
  return std::ranges::any_of(outside, [&](const Beat& beat) {
    return beat.activity != Activity::kIdle && now - beat.time < kRecentBeat;
  });
}

bool keeps_heartbeat(int node_rank, int nodes) {
  return node_rank % ((nodes + kMostHeartbeats - 1) / kMostHeartbeats) == 0;
}

}  // namespace deepscale::agent
