#include <gmock/gmock.h>

#include "operator/controller/start_gate.h"
#include "tests/operator/world.h"
#include "tests/support/sample_job.h"

namespace deepscale::op {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

/// Two rings of two nodes.
std::string two_stages(const std::string& placement) {
  return R"({"nodes": 4, "parallelism": {"pipeline": 2}, "placement": )" + placement + "}";
}

void change_pods(World& world, const std::function<void(Pod&)>& change) {
  for (Pod pod : world.state.pods_of(world.job())) {
    change(pod);
    world.state.set_pod(pod, world.now);
  }
  world.settle();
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

TEST(Turns, GoByPriorityAndThenByAge) {
  ClusterState state({});
  const auto add = [&](const char* name, double created, const char* priority) {
    Json job = sample_job();
    job["metadata"].update(
        {{"name", name}, {"uid", name}, {"creationTimestamp", format_time(Time(Seconds(created)))}});
    job["spec"]["template"]["spec"]["priorityClassName"] = priority;
    state.set_job(read_job(job, {}));
  };
  add("old", 2, "");
  add("new", 3, "");
  add("urgent", 4, "high");
  add("modest", 1, "low");
  state.set_priority_class("high", {100});
  state.set_priority_class("usual", {10, true});
  state.set_priority_class("low", {5});
  EXPECT_THAT(state.jobs_in_turn(), ElementsAre("urgent", "old", "new", "modest"));
}

TEST(Turns, KeepFreeNodesOnlyForAJobThatWillFit) {
  World world(2, R"({"template": {"spec": {"containers": [{"resources": {"limits": {"cpu": 3}}}]}}})");
  world.state.set_occupant("other", {"n0", {{"cpu", 2000}}, true});
  world.settle();
  EXPECT_THAT(world.plan.claims.awaited, ElementsAre("n1"));
  world.state.set_occupant("other", {"n0", {{"cpu", 2000}}, false});
  world.settle();
  EXPECT_THAT(world.plan.claims.awaited, IsEmpty());
}

TEST(Turns, KeepNodesOnlyFromItsOwnNamespaceForAJobThatWouldBeRefused) {
  World world(2, R"({"template": {"spec": {"containers": [{"resources": {"limits": {"cpu": 3}}}]}}})");
  world.state.set_occupant("other", {"n0", {{"cpu", 2000}}, true});
  world.objection = "exceeded quota";
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("would be refused now: exceeded quota"));
  EXPECT_THAT(world.plan.claims.awaited, IsEmpty());
  ASSERT_TRUE(world.plan.trial);
  const Json whole = as_large_as(world.plan.trial->count, pod_object(world.job(), world.plan.trial->pod));
  EXPECT_EQ(pod_requests(whole["spec"]).at("cpu"), 6000);

  World neighbour(2);
  neighbour.ahead = world.plan.claims;
  neighbour.settle();
  EXPECT_THAT(neighbour.status().message, HasSubstr("1 kept for a job that is ahead"));
  World stranger(2);
  stranger.ahead.awaited_in["other"] = {"n1"};
  stranger.settle();
  EXPECT_THAT(stranger.placement(), SizeIs(2));
}

TEST(Turns, KeepNodesForARecoveryOnlyIfItsMissingPodsWouldBeAdmitted) {
  World world(5, R"({"nodes": 3, "train": {"globalBatchSize": 6},
                     "template": {"spec": {"containers": [{"resources": {"limits": {"cpu": 3}}}]}}})");
  world.state.set_occupant("other", {"n4", {{"cpu", 2000}}, true});
  world.start_training();
  world.silence(1, 5);
  world.silence(2, 5);
  world.settle();
  ASSERT_EQ(world.status().phase, Phase::kRecovering);
  ASSERT_TRUE(world.plan.trial);
  EXPECT_EQ(world.plan.trial->count, 2);
  const std::set<std::string> kept = world.plan.claims.awaited;
  EXPECT_THAT(kept, SizeIs(1));

  world.objection = "exceeded quota";
  world.settle();
  EXPECT_THAT(world.plan.claims.awaited, IsEmpty());
  EXPECT_EQ(world.plan.claims.awaited_in["ns"], kept);
}

TEST(Turns, LetOneJobBeginInAPassAndOneInEachNamespaceTryAgain) {
  constexpr bool kRetry = true;
  constexpr bool kFirstTry = false;
  StartGate gate;
  EXPECT_FALSE(gate.has_any_begun());
  gate.note_begun("sweep", kRetry);
  EXPECT_TRUE(gate.has_any_begun());
  EXPECT_FALSE(gate.admits("sweep", kRetry));
  EXPECT_TRUE(gate.admits("sweep", kFirstTry));

  gate.note_creating("sweep");
  EXPECT_FALSE(gate.admits("sweep", kFirstTry));
  EXPECT_TRUE(gate.admits("other", kFirstTry));
  EXPECT_TRUE(gate.admits("other", kRetry));

  gate.note_begun("other", kFirstTry);
  EXPECT_FALSE(gate.admits("third", kFirstTry));
  EXPECT_FALSE(gate.admits("third", kRetry));
}

TEST(Turns, KeepTheNodeOfAPodThatARecoveryIsDeleting) {
  World world(3);
  world.start_training();
  const std::string node = world.pod(1).node;
  world.silence(1, 5);
  world.decide();
  EXPECT_THAT(world.plan.claims.awaited, ElementsAre(node));
}

TEST(Turns, HoldUpANewJobButNoRecovery) {
  World world(3);
  world.ahead.awaited = {"n1", "n2"};
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("2 kept for a job that is ahead"));
  world.ahead.awaited = {"n2"};
  world.start_training();
  world.silence(1, 5);
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n2"));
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
  world.state.assume_ranked(world.job(), {"", world.plan.label[0].uid, 0, 1});  // as far as it got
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

TEST(Order, WaitsForAnAutoscalerButNotForEverWithHalfItsNodes) {
  World world(1, R"({"placement": {"mode": "Order"}})");
  world.settle();
  change_pods(world, [&](Pod& pod) {
    pod.unschedulable_since = world.now;
    pod.detail = "Insufficient cpu";
  });
  world.pass(1000);
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("no node for 2 of 2 pods. Insufficient cpu"));
  EXPECT_THAT(world.removals, IsEmpty());
  world.bind({"n0"});
  world.settle();
  EXPECT_THAT(world.removals, SizeIs(2));
  EXPECT_THAT(world.status().recoveries, IsEmpty());
}

class Kueue : public testing::Test {
 protected:
  void SetUp() override {
    world.join_queue("team");
    world.settle();
    change_pods(world, [](Pod& pod) { pod.reason = "SchedulingGated"; });
    ASSERT_THAT(world.status().message, HasSubstr("waiting in Kueue's queue team"));
    world.bind({"n0", "n1"});
    world.start_training();
    group = world.pod(0).group;
  }

  std::vector<std::string> groups_of_waiting_pods() const {
    std::vector<std::string> groups;
    for (const Pod& pod : world.state.pods_of(world.job())) {
      if (pod.node.empty()) groups.push_back(pod.group);
    }
    return groups;
  }

  World world{4};
  std::string group;
};

TEST_F(Kueue, AReplacementJoinsTheGroupOnceItsForerunnerHasFailed) {
  world.silence(1, 5);
  world.settle();
  EXPECT_THAT(groups_of_waiting_pods(), IsEmpty());
  world.change_pod(1, [](Pod& pod) { pod.is_over = pod.has_failed = true; });
  world.settle();
  EXPECT_THAT(groups_of_waiting_pods(), ElementsAre(group));
  world.pass(60);
  world.settle();
  EXPECT_THAT(world.plan.end_groups, IsEmpty());
}

TEST_F(Kueue, ALostNodeEndsTheGroupAndTheJobQueuesAgain) {
  world.silence(1, 5);
  world.settle();
  world.pass(30);
  world.settle();
  EXPECT_THAT(world.plan.end_groups, ElementsAre(group));
  EXPECT_THAT(groups_of_waiting_pods(), ElementsAre(testing::Ne(group), testing::Ne(group)));
}

TEST_F(Kueue, NoWorkloadIsEndedButTheJobsOwn) {
  world.change_pod(1, [](Pod& pod) { pod.group = "a-neighbours-group"; });
  world.silence(1, 5);
  world.settle();
  world.pass(30);
  world.settle();
  EXPECT_THAT(world.plan.end_groups, IsEmpty());
}

TEST_F(Kueue, AResumedJobIsANewGroup) {
  world.edit(R"({"suspend": true})");
  world.finish_deletions();
  world.edit(R"({"suspend": false})");
  world.finish_deletions();
  EXPECT_THAT(groups_of_waiting_pods(), ElementsAre(testing::Ne(group), testing::Ne(group)));
}

}  // namespace
}  // namespace deepscale::op
