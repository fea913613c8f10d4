#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Start, LetsADeletedJobOfTheSameNameSaveFirst) {
  World world(4);
  Pod old{.ns = "ns", .uid = "old", .job_name = "job", .job_uid = "old job", .rank = 0, .node = "n0"};
  old.state = Pod::State::kRunning;
  old.deadline = world.now + Seconds(600);
  world.state.set_pod(old, world.now);
  world.settle();
  EXPECT_EQ(world.pods_created, 0);
  world.finish_deletions();
  world.start_training();
  EXPECT_THAT(world.status().recoveries, IsEmpty());
}

TEST(Suspend, WaitsForTheSaveAndNotForASidecar) {
  World world(2, R"({"nodes": 1})");
  world.start_training();
  const Pod earlier = world.pod(0);
  world.edit(R"({"suspend": true})");
  world.settle();
  world.edit(R"({"suspend": false})");
  world.pass(500);
  // A deleted job of this name has another key.
  for (const CallError call_error : {CallError::kNone, CallError::kOtherKey}) {
    world.contacts[earlier.uid].call_error = call_error;
    world.settle();
    EXPECT_THAT(world.placement(), IsEmpty());
    EXPECT_THAT(world.decision.agents.predecessors, ElementsAre(Field(&Endpoint::pod_uid, earlier.uid)));
    EXPECT_THAT(world.decision.agents.endpoints, IsEmpty());
  }
  world.contacts[earlier.uid].call_error = CallError::kNoAgent;
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n1"));
}

TEST(Recovery, StartsAUsersProgramOnlyOnceTheLostNodeHasStoppedIt) {
  for (const bool is_reported : {false, true}) {
    World world(3, kProgram);
    world.start_training();
    Pod lost = world.pod(1);
    world.silence(1, 5);
    world.settle();
    world.start_pods();
    world.pass(kSelfHaltMargin.count() - 1);
    world.settle();
    EXPECT_EQ(world.status().attempt, 1);
    end_container(lost);
    is_reported ? world.state.set_pod(lost, world.now) : world.pass(1);
    world.settle();
    EXPECT_EQ(world.status().attempt, 2);
  }
}

}  // namespace
}  // namespace deepscale::op
