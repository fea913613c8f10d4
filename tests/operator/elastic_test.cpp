// Spares, resizing, bans and goodput.

#include <gmock/gmock.h>

#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

std::vector<std::string> causes(const World& world) {
  std::vector<std::string> all;
  for (const Recovery& recovery : world.status().recoveries) all.push_back(recovery.cause);
  return all;
}

void fail_and_resume(World& world, int rank) {
  world.end_ranks(rank, 1);
  world.settle();
  world.finish_deletions();
  world.pass(60);
  world.start_training();
}

void save_and_resume(World& world) {
  ASSERT_EQ(world.plan.directive.kind, Directive::Kind::kSave);
  world.end_ranks(0, kExitStopped);
  world.settle();
  world.finish_deletions();
  world.start_pods();
  world.train_to(11, 10);
}

void slow_down(World& world, int rank) {
  for (auto& [uid, contact] : world.contacts) contact.status->progress.slow_node = rank;
  world.settle();
}

TEST(Spare, TakesTheLostRankAndIsReplacedAfterwards) {
  World world(4, R"({"spareNodes": 1})");
  world.start_training();
  const Pod spare = world.pod(-1);
  EXPECT_THAT(spare.name, HasSubstr("job-spare-"));
  EXPECT_EQ(world.status().spares, 1);

  world.silence(0, 5);
  world.settle();
  EXPECT_EQ(world.plan.directive.hosts.at(0).pod_uid, spare.uid);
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

TEST(Recovery, CostsTheSameWritesAtAnySize) {
  const auto writes = [](int nodes, int spares) {
    World world(nodes + 2,
                to_text({{"nodes", nodes}, {"spareNodes", spares}, {"train", {{"globalBatchSize", 1000}}}}));
    world.start_training();
    const int before = world.writes;
    world.silence(2, 5);
    world.settle();
    world.start_pods();
    world.train_to(20);
    EXPECT_EQ(world.status().attempt, 2);
    return world.writes - before;
  };
  for (const int spares : {0, 1}) EXPECT_EQ(writes(4, spares), writes(1000, spares));
}

TEST(Resize, ShrinksToTheLargestValidSizeAndGrowsBack) {
  World world(4, R"({"nodes": 4, "minNodes": 2, "train": {"globalBatchSize": 8}})");
  world.start_training();
  world.silence(0, 5);
  world.settle();
  world.train_to(20);
  EXPECT_EQ(world.status().nodes, 2);
  EXPECT_EQ(world.plan.directive.full_nodes, 4);
  EXPECT_THAT(world.placement(), ElementsAre("n1", "n2", "n3"));  // the two that share a rack train
  EXPECT_EQ(world.status().message, "training on 2 of 4 nodes, until more are added or freed");
  EXPECT_THAT(causes(world), ElementsAre("NodeLost", "Resized"));

  world.finish_deletions();
  EXPECT_EQ(world.plan.directive.kind, Directive::Kind::kRun);
  world.start_pods();
  save_and_resume(world);
  EXPECT_EQ(world.status().nodes, 4);
  EXPECT_EQ(world.status().restarts, 0);
  EXPECT_THAT(causes(world), ElementsAre("NodeLost", "Resized", "Resized"));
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
  EXPECT_THAT(causes(world), IsEmpty());
}

TEST(Resize, FollowsAnEditAfterASave) {
  World world(4);
  world.start_training();
  for (const int nodes : {4, 3}) {
    world.edit(to_text({{"nodes", nodes}}));
    world.settle();
    world.start_pods();
    save_and_resume(world);
    EXPECT_EQ(world.status().nodes, nodes);
    EXPECT_THAT(world.placement(), SizeIs(nodes));
  }
  EXPECT_EQ(world.pods_created, 4);
}

TEST(Resize, GivesUpASaveOnlyAfterTheHangTimeout) {
  World world(2);
  world.start_training();
  world.edit(R"({"nodes": 1})");
  world.settle();
  world.pass(601);
  world.settle();
  EXPECT_EQ(world.plan.directive.kind, Directive::Kind::kSave);
  world.pass(1200);
  world.settle();
  EXPECT_EQ(world.plan.directive.attempt, 2);
  EXPECT_THAT(world.events, testing::Contains(testing::Field(&Event::reason, "SaveGivenUp")));
}

TEST(Resize, ThatLacksNodesLetsTheJobRecoverAtItsOldSize) {
  World world(3);
  world.start_training();
  world.edit(R"({"nodes": 6})");
  world.settle();
  fail_and_resume(world, 0);
  EXPECT_EQ(world.status().nodes, 2);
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

TEST(Drain, LetsAProgramsOtherRanksSaveLongAfterThePodIsGone) {
  World world(3,
              R"({"train": null, "template": {"spec": {"containers": [{"image": "a", "command": ["b"]}]}}})");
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
  EXPECT_EQ(world.plan.directive.kind, Directive::Kind::kSave);
  EXPECT_THAT(world.plan.agents, SizeIs(1));
  world.end_ranks(0, kExitStopped);
  world.start_training();
  EXPECT_THAT(causes(world), ElementsAre("Evicted"));
}

TEST(Drain, AsksForTheSaveItselfExceptOfAnEarlierReleasesAgents) {
  for (const bool is_old : {false, true}) {
    World world(3);
    world.start_training();
    for (const int rank : {0, 1})
      world.change_pod(rank, [&](Pod& pod) { pod.release = is_old ? "" : pod.release; });
    world.change_pod(1, [&](Pod& pod) { pod.deadline = world.now + Seconds(600); });
    world.settle();
    EXPECT_EQ(world.plan.directive.kind, is_old ? Directive::Kind::kRun : Directive::Kind::kSave);
  }
}

TEST(Edit, ThatIsFaultySuspendsTheJobRatherThanFailsIt) {
  World world(8);
  world.start_training();
  world.edit(R"({"nodes": 5})");
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kSuspended);
  EXPECT_THAT(world.status().message, HasSubstr("does not divide"));
}

TEST(BadNode, IsLeftAfterFailingTwiceAndClearedIfItsReplacementDoesToo) {
  World world(4);
  world.start_training();
  fail_and_resume(world, 1);
  fail_and_resume(world, 1);
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n2"));
  for (int round = 0; round < 3; ++round) fail_and_resume(world, 1);
  EXPECT_THAT(causes(world), ElementsAre("RankFailed", "BadNode", "RankFailed", "RankFailed", "RankFailed"));
  EXPECT_EQ(world.status().restarts, 5);
  EXPECT_TRUE(world.status().bans.at(0).is_cleared);
}

TEST(BadNode, IsAvoidedUnlessTheJobWouldStandStill) {
  World world(4);
  world.start_training();
  fail_and_resume(world, 1);
  fail_and_resume(world, 1);
  for (const char* next : {"n3", "n1"}) {
    world.silence(1, 5);
    world.pass(60);
    world.settle();
    world.pass(60);
    world.start_training();
    EXPECT_THAT(world.placement(), ElementsAre("n0", next));
  }
}

TEST(BadNode, IsKeptOutOfTheSchedulersChoice) {
  World world(2, R"({"placement": {"mode": "Order"}})");
  Job job = world.job();
  job.status.bans = {{"bad"}, {.node = "cleared", .is_cleared = true}};
  EXPECT_EQ(at_path(pod_object(job, {}),
                    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution"),
            Json::parse(R"({"nodeSelectorTerms": [{"matchFields": [
              {"key": "metadata.name", "operator": "NotIn", "values": ["bad"]}]}]})"));
}

TEST(SlowNode, IsOnlyNamedWhileNoOtherIsAtHand) {
  World world(2);
  world.start_training();
  slow_down(world, 1);
  EXPECT_THAT(world.status().message, HasSubstr("n1 computes at least 1.5 times slower"));
  EXPECT_EQ(world.plan.directive.kind, Directive::Kind::kRun);

  for (const int node : {2, 3}) world.set_node(node, true);
  world.settle();
  save_and_resume(world);
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n2"));
  EXPECT_EQ(world.status().restarts, 0);

  slow_down(world, 1);  // so it is that rank's share of the work
  EXPECT_EQ(world.plan.directive.kind, Directive::Kind::kRun);
  EXPECT_THAT(causes(world), ElementsAre("SlowNode"));
}

TEST(Partition, KeepsTheReplacementOffTheNodeThatWasCutOff) {
  World world(4, R"({"nodes": 3})");
  world.start_training();
  for (const int rank : {0, 2})
    world.contacts[world.pod(rank).uid].status->unheard[world.pod(1).uid] = Seconds(5);
  world.decide();
  world.finish_deletions();
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n3", "n2"));
}

TEST(Partition, MakesTheSchedulerTryThatNodeLast) {
  World world(2, R"({"placement": {"mode": "Order"}})");
  world.shunned = {{"cut", {"", world.now + Seconds(1)}}, {"forgiven", {"", world.now}}};
  world.decide();
  EXPECT_EQ(at_path(pod_object(world.job(), world.plan.create.at(0)), "spec.affinity.nodeAffinity"),
            Json::parse(R"({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference":
              {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["cut"]}]}}]})"));
}

TEST(Save, ThatOutlastsTheGracePeriodIsWarnedOfOnce) {
  World world(2, R"({"template": {"spec": {"terminationGracePeriodSeconds": 30}}})");
  world.start_training();
  world.events.clear();
  for (const double seconds : {29, 31, 40}) {
    for (auto& [uid, contact] : world.contacts) contact.status->progress.save_seconds = seconds;
    world.settle();
    EXPECT_THAT(world.events, SizeIs(seconds > 30 ? 1 : 0));
  }
  EXPECT_TRUE(world.events.at(0).is_warning);
  EXPECT_THAT(world.status().message, HasSubstr("raise terminationGracePeriodSeconds"));
}

TEST(Goodput, CountsOnlyTheStepsThatWereKept) {
  World world(2);
  world.settle();
  world.start_pods();
  world.pass(100);
  world.train_to(50, 0, 90);
  EXPECT_EQ(world.status().goodput, "0.90");
  world.end_ranks(0, 1);
  world.settle();
  world.pass(20);
  world.train_to(45, 40, 9);
  EXPECT_EQ(world.status().goodput, "0.68");  // (72 + 9) / 120
  EXPECT_EQ(world.status().recoveries.at(0).lost_steps, 10);
}

TEST(SlowNetwork, IsToldOnceWhereTheNodesHaveABetterOne) {
  const struct {
    const char* offered;
    const char* container;
    const char* wanted;
  } cases[] = {
      {"rdma/ib", "{}", "offer rdma/ib. Add that to the container's limits"},
      {"nvidia.com/mlnxnics", R"({"resources": {"limits": {"nvidia.com/mlnxnics": 1}}})", "needs libibverbs"},
      {"vpc.amazonaws.com/efa", R"({"resources": {"limits": {"vpc.amazonaws.com/efa": 1}}})", "aws-ofi-nccl"},
      {"rdma/ib", R"({"env": [{"name": "NCCL_NET", "value": "socket"}]})", nullptr},
      {"nvidia.com/gpu", "{}", nullptr},
  };
  for (const auto& each : cases) {
    SCOPED_TRACE(std::string(each.offered) + each.container);
    World world(0, std::string(R"({"template": {"spec": {"containers": [)") + each.container + "]}}}");
    for (const char* name : {"n0", "n1"})
      world.state.set_node(
          {.name = name, .ready = true, .allocatable = {{"pods", 1000}, {each.offered, 1000}}});
    world.start_training();
    world.events.clear();
    world.contacts[world.pod(1).uid].status->uses_sockets = true;
    world.settle();
    ASSERT_THAT(world.events, SizeIs(each.wanted == nullptr ? 0 : 1));
    if (each.wanted == nullptr) continue;
    EXPECT_TRUE(world.events[0].is_warning);
    EXPECT_THAT(world.status().message, HasSubstr(each.wanted));
  }
}

TEST(Upgrade, KeepsTheOldPodsUntilANewOneIsNeeded) {
  World world(3);
  world.start_training();
  for (const int rank : {0, 1}) {
    world.change_pod(rank, [&](Pod& pod) {
      pod.release = "";
      pod.pod_template = world.job().pod_template.hash_with_size;
    });
  }
  fail_and_resume(world, 0);
  EXPECT_EQ(world.pods_created, 2);
  world.silence(1, 5);
  world.settle();
  world.pass(60);
  world.finish_deletions();
  world.start_training();
  EXPECT_EQ(world.pods_created, 4);
  EXPECT_THAT(causes(world), ElementsAre("RankFailed", "NodeLost"));
}

TEST(Turns, MakeTheLaterOfTwoStarvedJobsGiveUpItsSurvivors) {
  World world(2);
  world.start_training();
  world.silence(1, 5);
  world.settle();
  world.pass(61);
  world.settle();
  EXPECT_TRUE(world.plan.claims.is_starved);
  EXPECT_THAT(world.placement(), ElementsAre("n0"));
  world.ahead.is_starved = true;
  world.settle();
  EXPECT_THAT(world.placement(), IsEmpty());
}

}  // namespace
}  // namespace deepscale::op
