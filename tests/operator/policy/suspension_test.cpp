#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Suspend, WithAFaultyEditSavesAndWaitsForItToBeMended) {
  World world(2);
  world.start_training();
  world.edit(R"({"suspend": true, "template": {"spec": {"nodeName": "n0"}}})");
  world.settle();
  EXPECT_THAT(world.deletions, Each(Field(&PodDeletion::may_save, true)));
  world.edit(R"({"suspend": false})");
  world.finish_deletions();
  EXPECT_EQ(world.status().phase, Phase::kSuspended);
  EXPECT_THAT(world.status().message, HasSubstr("nodeName"));
  world.edit(R"({"template": null})");
  world.start_training();
}

TEST(Suspend, LetsThePodsSaveAndPlacesAfresh) {
  World world(4);
  world.start_training();
  world.edit(R"({"suspend": true})");
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kSuspended);
  EXPECT_THAT(world.deletions,
              ElementsAre(Field(&PodDeletion::may_save, true), Field(&PodDeletion::may_save, true)));
  EXPECT_THAT(world.decision.agents.endpoints, IsEmpty());

  world.edit(R"({"suspend": false, "nodes": 3})");
  world.settle();
  EXPECT_THAT(world.placement(), IsEmpty());
  world.finish_deletions();
  world.start_training();
  EXPECT_EQ(world.status().nodes, 3);
  EXPECT_THAT(world.status().recoveries, IsEmpty());
}

TEST(Suspend, ThatTheOperatorMissedStillTakesEffect) {
  World world(4);
  world.start_training();
  world.edit(R"({"template": {"spec": {"nodeSelector": {"rack": "1"}}}})");
  world.settle();
  world.finish_deletions();
  EXPECT_THAT(world.placement(), ElementsAre("n2", "n3"));
}

TEST(Edit, ThatIsFaultySuspendsTheJobRatherThanFailsIt) {
  World world(8);
  world.start_training();
  world.edit(R"({"nodes": 5})");
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kSuspended);
  EXPECT_THAT(world.status().message, HasSubstr("does not divide"));
}

}  // namespace
}  // namespace deepscale::op
