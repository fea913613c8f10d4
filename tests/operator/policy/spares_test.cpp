#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Spare, TakesTheLostRankAndIsReplacedAfterwards) {
  World world(4, R"({"spareNodes": 1})");
  world.start_training();
  const Pod spare = world.pod(-1);
  EXPECT_THAT(spare.name, HasSubstr("job-spare-"));
  EXPECT_EQ(world.status().spares, 1);

  world.silence(0, 5);
  world.settle();
  EXPECT_EQ(world.decision.agents.directive.hosts.at(0).pod_uid, spare.uid);
  EXPECT_EQ(world.pods_created, 3);
  world.train_to(20);
  EXPECT_THAT(world.placement(), ElementsAre("n3", spare.node, "n1"));
  EXPECT_EQ(world.status().attempt, 2);
}

TEST(Spare, IsReplacedWithoutDisturbingTheRanks) {
  World world(4, R"({"spareNodes": 1})");
  world.start_training();
  world.silence(-1, 5);
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n3", "n0", "n1"));
  world.edit(R"({"spareNodes": 2})");
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("1 of 2 spares cannot start"));
  world.edit(R"({"spareNodes": 0})");
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n1"));
  EXPECT_EQ(world.status().attempt, 1);
  EXPECT_EQ(world.status().message, "");
}

TEST(Spare, ThatIsStuckNeitherHoldsUpNorFailsTheJob) {
  for (const auto& [reason, seconds] : {std::pair{"ImagePullBackOff", 1},
                                        {"ImagePullBackOff", 1000},
                                        {"ContainerCreating", 301},
                                        {"ContainerCreating", 2000}}) {
    World world(5, R"({"spareNodes": 1})");
    world.settle();
    world.start_pods();
    world.train_to(10);
    const std::string stuck = world.pod(-1).node;
    world.change_pod(-1, [&](Pod& pod) { pod.reason = reason; });
    world.pass(seconds);
    world.silence(0, 5);
    world.start_training();
    EXPECT_NE(world.pod(0).node, stuck) << reason << seconds;
  }
}

}  // namespace
}  // namespace deepscale::op
