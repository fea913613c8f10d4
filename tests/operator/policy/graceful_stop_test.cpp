#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Drain, LetsAProgramsOtherRanksSaveLongAfterThePodIsGone) {
  World world(3, kProgram);
  world.start_training();
  world.change_pod(1, [&](Pod& pod) { pod.deadline = world.now + Seconds(600); });
  world.settle();
  world.change_pod(1, [](Pod& pod) {
    pod.state = Pod::State::kEnded;
    pod.is_gone = true;
  });
  world.pass(180);
  world.state.expire(world.now);
  world.state.remove_node("n1");
  world.settle();
  EXPECT_EQ(world.decision.agents.directive.kind, Directive::Kind::kSave);
  EXPECT_THAT(world.decision.agents.endpoints, SizeIs(1));
  world.end_ranks(0, kExitStopped);
  world.start_training();
  EXPECT_THAT(world.causes(), ElementsAre("Evicted"));
}

TEST(Drain, AsksForTheSaveItself) {
  World world(3);
  world.start_training();
  world.change_pod(1, [&](Pod& pod) { pod.deadline = world.now + Seconds(600); });
  world.settle();
  EXPECT_EQ(world.decision.agents.directive.kind, Directive::Kind::kSave);
}

TEST(Resize, GivesUpASaveOnlyAfterTheHangTimeout) {
  World world(2);
  world.start_training();
  world.edit(R"({"nodes": 1})");
  world.settle();
  world.pass(601);
  world.settle();
  EXPECT_EQ(world.decision.agents.directive.kind, Directive::Kind::kSave);
  world.pass(1200);
  world.settle();
  EXPECT_EQ(world.decision.agents.directive.attempt, 2);
  EXPECT_THAT(world.events, testing::Contains(Field(&Event::reason, reasons::kSaveGivenUp)));
}

}  // namespace
}  // namespace deepscale::op
