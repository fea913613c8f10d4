#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Recovery, RestartsInPlaceUntilTheLimit) {
  World world(2, R"({"recovery": {"maxRestarts": 2}})");
  world.start_training();
  const int first_port = world.decision.agents.directive.master_port;
  for (const int attempt : {2, 3}) {
    world.end_ranks(1, 3);
    world.settle();
    world.pass(60);
    world.settle();
    EXPECT_EQ(world.decision.agents.directive.attempt, attempt);
    EXPECT_NE(world.decision.agents.directive.master_port, first_port);
    world.train_to(10);
  }
  world.end_ranks(1, 3);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kFailed);
  EXPECT_EQ(world.status().restarts, 2);
  EXPECT_THAT(world.status().message, HasSubstr("rank 1 on n1 exited with code 3: it broke"));
  EXPECT_EQ(world.decision.agents.directive, (Directive{.kind = Directive::Kind::kExit, .exit_code = 1}));
  EXPECT_EQ(world.pods_created, 2);
  EXPECT_THAT(world.deletions, IsEmpty());
}

TEST(Recovery, BacksOffWhileThereIsNoProgressAndForgivesAfterAnHour) {
  World world(2);
  world.start_training();
  for (int fault = 0; fault < 2; ++fault) {
    world.train_to(10);
    world.end_ranks(0, 1);
    world.settle();
  }
  EXPECT_EQ(world.status().attempt, 2);
  EXPECT_EQ(world.decision.agents.directive.kind, Directive::Kind::kHalt);
  world.pass(1);
  world.settle();
  world.train_to(20);
  EXPECT_EQ(world.status().restarts, 2);
  world.pass(3601);
  world.settle();
  EXPECT_EQ(world.status().restarts, 0);
}

TEST(Recovery, ChargesNoDisruptionAgainstTheLimit) {
  const std::pair<const char*, std::function<void(Pod&)>> disruptions[] = {
      {"a node shuts down", [](Pod& pod) { end_container(pod), pod.is_disrupted = true; }},
      {"a preemption", [](Pod& pod) { end_container(pod), pod.deadline = Time::max(); }}};
  for (const auto& [name, disrupt] : disruptions) {
    World world(3, R"({"recovery": {"maxRestarts": 0, "fatalExitCodes": [143]}})");
    for (int round = 0; round < 3; ++round) {
      world.pass(60);
      world.start_training();
      world.end_ranks(0, 143);
      world.change_pod(1, disrupt);
      world.settle();
      world.finish_deletions();
    }
    EXPECT_EQ(world.status().recovery_counts, (std::map<std::string, int64_t>{{"Evicted", 3}})) << name;
    EXPECT_EQ(world.status().restarts, 0) << name;
  }
}

class LostNode : public testing::TestWithParam<int> {};

// The parameter is the decision after whose status write the operator dies.
TEST_P(LostNode, IsReplacedOnceWhileTheOthersStay) {
  World world(6, R"({"nodes": 3})");
  world.start_training();
  ASSERT_THAT(world.placement(), ElementsAre("n0", "n1", "n2"));
  const std::string survivor = world.pod(0).uid;
  world.silence(2, 5);
  for (int decision = 0; decision < 4; ++decision) world.decide(decision == GetParam());
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n1", "n3"));
  world.start_pods();
  world.pass(3);
  world.train_to(9, 8);

  EXPECT_EQ(world.status().phase, Phase::kRunning);
  EXPECT_EQ(world.status().attempt, 2);
  EXPECT_EQ(world.status().restarts, 0);
  EXPECT_EQ(world.pod(0).uid, survivor);
  EXPECT_EQ(world.pods_created, 4);
  EXPECT_EQ(to_json(world.status())["recoveries"], Json::parse(R"([{"cause": "NodeLost", "node": "n2",
    "time": "1970-01-01T00:16:35Z", "step": 10, "seconds": "8.0", "lostSteps": 2}])"));
}

INSTANTIATE_TEST_SUITE_P(CrashAt, LostNode, testing::Range(-1, 3));

}  // namespace
}  // namespace deepscale::op
