#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Resize, ShrinksToTheLargestValidSizeAndGrowsBack) {
  World world(4, R"({"nodes": 4, "minNodes": 2, "train": {"globalBatchSize": 8}})");
  world.start_training();
  world.silence(0, 5);
  world.settle();
  world.train_to(20);
  EXPECT_EQ(world.status().nodes, 2);
  EXPECT_EQ(world.decision.agents.directive.full_nodes, 4);
  EXPECT_THAT(world.placement(), ElementsAre("n1", "n2", "n3"));  // the two that share a rack train
  EXPECT_EQ(world.status().message, "training on 2 of 4 nodes, until more are added or freed");
  EXPECT_THAT(world.causes(), ElementsAre("NodeLost", "Resized"));

  world.finish_deletions();
  EXPECT_EQ(world.decision.agents.directive.kind, Directive::Kind::kRun);
  world.start_pods();
  world.save_and_resume();
  EXPECT_EQ(world.status().nodes, 4);
  EXPECT_EQ(world.status().restarts, 0);
  EXPECT_THAT(world.causes(), ElementsAre("NodeLost", "Resized", "Resized"));
}

TEST(Resize, WaitsBelowTheLeastSize) {
  World world(3, R"({"nodes": 3, "minNodes": 2})");
  world.start_training();
  world.silence(0, 5);
  world.silence(1, 5);
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("needs 1 more node"));
}

TEST(Resize, StartsSmallOnATightCluster) {
  World world(2, R"({"nodes": 4, "minNodes": 1})");
  world.start_training();
  EXPECT_EQ(world.status().nodes, 2);
  EXPECT_THAT(world.causes(), IsEmpty());
}

TEST(Resize, FollowsAnEditAfterASave) {
  World world(4);
  world.start_training();
  for (const int nodes : {4, 3}) {
    world.edit(to_text({{"nodes", nodes}}));
    world.settle();
    world.start_pods();
    world.save_and_resume();
    EXPECT_EQ(world.status().nodes, nodes);
    EXPECT_THAT(world.placement(), SizeIs(nodes));
  }
  EXPECT_EQ(world.pods_created, 4);
}

TEST(Resize, ThatLacksNodesLetsTheJobRecoverAtItsOldSize) {
  World world(3);
  world.start_training();
  world.edit(R"({"nodes": 6})");
  world.settle();
  world.fail_and_resume(0);
  EXPECT_EQ(world.status().nodes, 2);
}

}  // namespace
}  // namespace deepscale::op
