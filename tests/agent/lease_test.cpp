// The lease's decisions. test_lease.py has real agents meet in one folder.

#include <gmock/gmock.h>

#include "trainer-image/agent/lease/policy.h"

namespace deepscale::agent {
namespace {

using std::chrono::seconds;

TEST(Lease, IsTakenOnlyFromAJobThatIsGone) {
  const Claimant self{"run", 2, "red/job"};
  const Claimant other{"other", 5, "blue/job"};
  const std::vector<Beat> beats = {{"pod"}};
  const LeaseObservation alive{beats, Seconds(2), {}, true};
  const struct {
    const char* what;
    Lease latest;
    LeaseObservation seen;
    LeaseAction wanted;
  } cases[] = {
      {"a new folder", {}, {}, LeaseAction::kTake},
      {"a peer came first", {1, self}, alive, LeaseAction::kJoin},
      {"a restart", {1, Claimant{"run", 1}}, alive, LeaseAction::kTake},
      {"a late directive", {1, Claimant{"run", 3}}, {}, LeaseAction::kYield},
      {"applied again", {1, Claimant{"other", 5, "red/job"}}, alive, LeaseAction::kTake},
      {"a live job", {1, other}, alive, LeaseAction::kRefuse},
      {"one that may just have ended", {1, other}, {beats, Seconds(1), {}, true}, LeaseAction::kWait},
      {"one that has ended", {1, other, true}, alive, LeaseAction::kTake},
      {"one with no pods", {1, other}, {}, LeaseAction::kTake},
      {"one that saves for long", {1, other}, {beats, Seconds(500)}, LeaseAction::kWait},
      {"a silent one", {1, other}, {beats, Seconds(29), Seconds(29)}, LeaseAction::kWait},
      {"a dead one", {1, other}, {beats, Seconds(30), Seconds(30)}, LeaseAction::kTake},
      {"a peer may be writing it", {1}, {beats, Seconds(1), {}, true}, LeaseAction::kWait},
      {"nobody has written it", {1}, alive, LeaseAction::kTake}};
  for (const auto& each : cases)
    EXPECT_EQ(choose_lease_action(each.latest, self, each.seen), each.wanted) << each.what;
  EXPECT_EQ(choose_lease_action({1, Claimant{"other"}}, {"run"}, alive), LeaseAction::kRefuse) << "no names";
}

TEST(Lease, OnlyAChangedHeartbeatShowsLife) {
  const Beat lost{"lost", Activity::kRunning, seconds(1)};
  LeaseObservation seen = observe(std::nullopt, {lost}, Seconds(99));
  seen = observe(seen, {lost}, Seconds(3));
  EXPECT_EQ(std::tuple(seen.silent_for.count(), seen.has_live_agent), std::tuple(3.0, false));
  seen = observe(seen, {lost, {"saving", Activity::kTerminating, seconds(2)}}, Seconds(1));
  EXPECT_EQ(std::tuple(seen.silent_for.count(), seen.has_live_agent), std::tuple(0.0, false));
  seen = observe(seen, {lost, {"spare", Activity::kIdle, seconds(3)}}, Seconds(1));
  EXPECT_EQ(std::tuple(seen.lasted.count(), seen.has_live_agent), std::tuple(5.0, true));
}

TEST(Lease, DelaysARestartOnlyForRanksThatRunOutsideIt) {
  const auto waits_for = [](const Beat& beat) { return has_unfenced_ranks({beat}, seconds(100)); };
  EXPECT_TRUE(waits_for({"cut off", Activity::kRunning, seconds(99)}));
  EXPECT_FALSE(waits_for({"lost", Activity::kRunning, seconds(95)}));
  EXPECT_FALSE(waits_for({"spare", Activity::kIdle, seconds(100)}));
}

TEST(Lease, ALargeJobKeepsFewHeartbeats) {
  for (const auto& [nodes, wanted] : {std::pair(1, 1), {64, 64}, {65, 33}, {5000, 64}}) {
    int count = 0;
    for (int rank = 0; rank < nodes; ++rank) count += keeps_heartbeat(rank, nodes) ? 1 : 0;
    EXPECT_EQ(count, wanted) << nodes;
  }
}

}  // namespace
}  // namespace deepscale::agent
