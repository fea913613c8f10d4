#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Recovery, NoticesAPodThatVanishedWhileTheOperatorWasAway) {
  World world(2);
  world.start_training();
  world.change_pod(1, [](Pod& pod) { pod.is_gone = true; });
  world.pass(61);
  world.state.expire(world.now);
  world.settle();
  world.start_pods();
  EXPECT_EQ(world.status().attempt, 2);
  EXPECT_EQ(world.status().restarts, 0);
}

TEST(Recovery, PutsANewPodWhereTheAgentDied) {
  World world(6, R"({"nodes": 3})");
  world.start_training();
  world.change_pod(2, end_container);
  world.decide(true);
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n1", "n2"));
  EXPECT_EQ(world.pods_created, 4);
  EXPECT_EQ(world.status().restarts, 1);
}

}  // namespace
}  // namespace deepscale::op
