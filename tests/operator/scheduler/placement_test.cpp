#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

/// Two rings of two nodes.
std::string two_stages(const std::string& placement) {
  return R"({"nodes": 4, "parallelism": {"pipeline": 2}, "placement": )" + placement + "}";
}

TEST(Pin, ShowsTheCostOfEachAttempt) {
  World world(7, two_stages(R"({"pipelineWeight": 3})"));
  world.start_training();
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n2", "n1", "n3"));
  EXPECT_EQ(to_json(world.status())["placement"],
            Json::parse(R"({"cost": "4", "worstTier": 1, "nodes": 4})"));
  world.silence(3, 5);
  world.settle();
  world.start_pods();
  EXPECT_EQ(world.placement()[3], "n6");  // which leaves a whole rack free
  EXPECT_EQ(world.status().placement->cost, "7");
}

TEST(Pin, StaysWithinOneDomainOrWaits) {
  World world(4, R"({"placement": {"within": "rack"}})");
  world.set_node(0, false);
  world.set_node(3, false);
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("needs 2 nodes within one rack, 1 is free in the roomiest"));
  EXPECT_THAT(world.status().message, HasSubstr("placement.mode: Order"));
  world.set_node(3, true);
  world.start_training();
  world.silence(1, 5);
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n2"));
  EXPECT_THAT(world.status().message, HasSubstr("1 outside 1"));
}

TEST(Order, RanksThePodsOnceAllAreBoundAndAReplacementTakesTheGap) {
  World world(6, two_stages(R"({"mode": "Order"})"));
  world.settle();
  world.bind({"n0", "n2", "n3"});
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kPending);
  EXPECT_THAT(world.state.pods_of(world.job()), Each(Field(&Pod::rank, -1)));

  world.bind({"n1"});
  world.decide(true);
  world.state.assume_ranked(world.job(), {"", world.decision.pods.label[0].uid, 0, 1});  // as far as it got
  world.start_training();
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n1", "n2", "n3"));

  world.silence(1, 5);
  world.settle();
  world.bind({"n5"});
  world.start_pods();
  world.train_to(20);
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n5", "n2", "n3"));
  EXPECT_EQ(world.status().phase, Phase::kRunning);
  EXPECT_EQ(world.status().attempt, 2);
  EXPECT_EQ(world.pods_created, 5);
}

}  // namespace
}  // namespace deepscale::op
