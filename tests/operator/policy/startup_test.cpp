#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Start, AssignsRanksOnlyOnceEveryAgentAnswers) {
  World world(4);
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n1"));
  world.change_pod(0, [](Pod& pod) { pod.state = Pod::State::kRunning; });
  world.start_pods();
  EXPECT_EQ(world.status().phase, Phase::kStarting);
  EXPECT_EQ(world.status().attempt, 0);

  world.contacts[world.pod(0).uid].status = AgentStatus{};
  world.settle();
  EXPECT_EQ(world.decision.agents.directive.kind, Directive::Kind::kRun);
  EXPECT_EQ(world.decision.agents.directive.attempt, 1);
  EXPECT_THAT(
      world.decision.agents.directive.hosts,
      ElementsAre(Field(&Endpoint::pod_uid, world.pod(0).uid), Field(&Endpoint::pod_uid, world.pod(1).uid)));
}

TEST(Start, ShowsAPullErrorAtOnceAndGivesUpLater) {
  World world(2);
  world.settle();
  world.change_pod(1, [](Pod& pod) { pod.reason = pod.detail = "ImagePullBackOff"; });
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kStarting);
  EXPECT_THAT(world.status().message, HasSubstr("on n1 cannot start: ImagePullBackOff"));
  world.pass(1000);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kFailed);
  EXPECT_THAT(world.placement(), IsEmpty());
}

TEST(Start, GivesUpOnAContainerThatIsNeverCreated) {
  World world(2);
  world.settle();
  world.change_pod(0, [](Pod& pod) { pod.reason = "ContainerCreating"; });
  world.pass(30);
  world.settle();
  EXPECT_TRUE(world.events.back().reason.is_warning);
  EXPECT_THAT(world.events.back().message, HasSubstr("cannot mount a volume"));
  world.pass(1800);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kFailed);
}

TEST(Upgrade, KeepsTheOldPodsUntilANewOneIsNeeded) {
  World world(3);
  world.start_training();
  world.change_pods([](Pod& pod) { pod.release = "earlier"; });
  world.fail_and_resume(0);
  EXPECT_EQ(world.pods_created, 2);
  world.silence(1, 5);
  world.settle();
  world.pass(60);
  world.finish_deletions();
  world.start_training();
  EXPECT_EQ(world.pods_created, 4);
  EXPECT_THAT(world.causes(), ElementsAre("RankFailed", "NodeLost"));
}

}  // namespace
}  // namespace deepscale::op
