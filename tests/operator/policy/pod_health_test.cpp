#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Start, ChoosesAgainWhenANodeDoesNotTakeThePod) {
  const std::function<void(Pod&)> refusals[] = {
      [](Pod& pod) { pod.unschedulable_since = Time(); },
      [](Pod& pod) {
        pod.state = Pod::State::kRejected;
        pod.is_over = true;
      },
  };
  for (const auto& refuse : refusals) {
    World world(3);
    world.settle();
    world.change_pod(1, refuse);
    world.settle();
    world.finish_deletions();
    EXPECT_THAT(world.placement(), ElementsAre("n0", "n2"));
    EXPECT_EQ(world.status().restarts, 0);
  }
}

TEST(Start, ChargesOneRestartForEachSetOfPodsThatCrashes) {
  World world(2, R"({"recovery": {"maxRestarts": 2}})");
  for (int round = 0; round < 3; ++round) {
    world.pass(60);
    world.finish_deletions();
    for (const int rank : {0, 1}) {
      world.change_pod(rank, end_container);
      world.settle();
    }
  }
  EXPECT_EQ(world.status().phase, Phase::kFailed);
  EXPECT_THAT(world.status().message, testing::AllOf(HasSubstr("after 2 restarts"), HasSubstr("OOMKilled")));
}

TEST(Start, BlamesNoNodeForAClaimThatIsNotBound) {
  World world(4);
  world.settle();
  world.change_pod(0, [](Pod& pod) {
    pod.unschedulable_since = Time();
    pod.reason = "Unschedulable";
    pod.detail = "0/5 nodes are available: pod has unbound immediate PersistentVolumeClaims.";
  });
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("until its claims exist and are bound"));
  EXPECT_THAT(world.status().recoveries, IsEmpty());
}

}  // namespace
}  // namespace deepscale::op
