#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Start, TakesAllItsNodesOrNone) {
  World world(
      4, R"({"nodes": 3, "template": {"spec": {"containers": [{"resources": {"limits": {"cpu": 3}}}]}}})");
  world.set_node(0, false);
  world.state.set_occupant("other", {"n1", {{"cpu", 2000}}});
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kPending);
  EXPECT_THAT(world.status().message,
              HasSubstr("needs 3 nodes, 2 are free. Of the others: 1 not ready; 1 with too little free cpu"));
  EXPECT_EQ(world.pods_created, 0);
  EXPECT_THAT(world.events, SizeIs(1));

  world.state.remove_occupant("other");
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n2", "n3", "n1"));
  EXPECT_EQ(world.state.nodes().at("n1").used.at("cpu"), 3000);
}

TEST(Start, GivesBackAPartialSetUnderAQuota) {
  World world(4);
  world.settle();
  world.change_pod(1, [](Pod& pod) { pod.is_gone = true; });
  world.pass(61);
  world.state.expire(world.now);  // as if it had never been created
  world.refusal = {false, "exceeded quota", world.now};
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kPending);
  EXPECT_THAT(world.status().message, HasSubstr("exceeded quota"));
  EXPECT_THAT(world.placement(), IsEmpty());

  world.finish_deletions();
  world.pass(11);
  world.start_training();
  EXPECT_EQ(world.status().restarts, 0);
}

TEST(Start, FailsWithTheServersWordsForAPodThatIsInvalid) {
  World world(2);
  world.refusal = {true, "limits: Required value", world.now};
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kFailed);
  EXPECT_THAT(world.events, ElementsAre(Field(&Event::message, HasSubstr("limits: Required value"))));
}

TEST(Recovery, WaitsForAReplacementAndSaysSo) {
  World world(2);
  world.start_training();
  world.silence(1, 5);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kRecovering);
  EXPECT_THAT(world.status().message,
              HasSubstr("needs 1 more node, 0 are free. Of the others: 1 with a pod that was given up"));
  EXPECT_THAT(world.placement(), ElementsAre("n0"));
  EXPECT_EQ(world.decision.agents.directive.kind, Directive::Kind::kHalt);
  world.finish_deletions();  // the node is back
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n1"));
}

TEST(Recovery, WaitsIfAPodThatWasValidIsRefused) {
  World world(2);
  world.start_training();
  world.refusal = {true, "secretKeyRef.key: Required value", world.now};
  world.change_pod(1, [](Pod& pod) { pod.is_gone = true; });
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kRecovering);
  EXPECT_THAT(world.status().message, HasSubstr("Required value. It took them before"));

  world.pass(11);
  world.start_training();
  EXPECT_EQ(world.status().attempt, 2);
}

TEST(Order, WaitsForAnAutoscalerButNotForEverWithHalfItsNodes) {
  World world(1, R"({"placement": {"mode": "Order"}})");
  world.settle();
  world.change_pods([&](Pod& pod) {
    pod.unschedulable_since = world.now;
    pod.detail = "Insufficient cpu";
  });
  world.pass(1000);
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("no node for 2 of 2 pods. Insufficient cpu"));
  EXPECT_THAT(world.deletions, IsEmpty());
  world.bind({"n0"});
  world.settle();
  EXPECT_THAT(world.deletions, SizeIs(2));
  EXPECT_THAT(world.status().recoveries, IsEmpty());
}

TEST(Turns, KeepFreeNodesOnlyForAJobThatWillFit) {
  World world(2, R"({"template": {"spec": {"containers": [{"resources": {"limits": {"cpu": 3}}}]}}})");
  world.state.set_occupant("other", {"n0", {{"cpu", 2000}}, true});
  world.settle();
  EXPECT_THAT(world.decision.nodes.reservations.nodes, ElementsAre("n1"));
  world.state.set_occupant("other", {"n0", {{"cpu", 2000}}, false});
  world.settle();
  EXPECT_THAT(world.decision.nodes.reservations.nodes, IsEmpty());
}

TEST(Turns, KeepNodesOnlyFromItsOwnNamespaceForAJobThatWouldBeRefused) {
  World world(2, R"({"template": {"spec": {"containers": [{"resources": {"limits": {"cpu": 3}}}]}}})");
  world.state.set_occupant("other", {"n0", {{"cpu", 2000}}, true});
  world.dry_run_refusal = "exceeded quota";
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("would be refused now: exceeded quota"));
  EXPECT_THAT(world.decision.nodes.reservations.nodes, IsEmpty());
  ASSERT_TRUE(world.decision.nodes.dry_run);
  const Json whole = as_large_as(world.decision.nodes.dry_run->count,
                                 pod_object(world.job(), world.decision.nodes.dry_run->pod));
  EXPECT_EQ(pod_requests(whole["spec"]).at("cpu"), 6000);

  World neighbour(2);
  neighbour.ahead = world.decision.nodes.reservations;
  neighbour.settle();
  EXPECT_THAT(neighbour.status().message, HasSubstr("1 kept for a job that is ahead"));
  World stranger(2);
  stranger.ahead.by_namespace["other"] = {"n1"};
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
  ASSERT_TRUE(world.decision.nodes.dry_run);
  EXPECT_EQ(world.decision.nodes.dry_run->count, 2);
  const std::set<std::string> kept = world.decision.nodes.reservations.nodes;
  EXPECT_THAT(kept, SizeIs(1));

  world.dry_run_refusal = "exceeded quota";
  world.settle();
  EXPECT_THAT(world.decision.nodes.reservations.nodes, IsEmpty());
  EXPECT_EQ(world.decision.nodes.reservations.by_namespace["ns"], kept);
}

TEST(Turns, KeepTheNodeOfAPodThatARecoveryIsDeleting) {
  World world(3);
  world.start_training();
  const std::string node = world.pod(1).node;
  world.silence(1, 5);
  world.decide();
  EXPECT_THAT(world.decision.nodes.reservations.nodes, ElementsAre(node));
}

TEST(Turns, HoldUpANewJobButNoRecovery) {
  World world(3);
  world.ahead.nodes = {"n1", "n2"};
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("2 kept for a job that is ahead"));
  world.ahead.nodes = {"n2"};
  world.start_training();
  world.silence(1, 5);
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n2"));
}

TEST(Turns, MakeTheLaterOfTwoStarvedJobsGiveUpItsSurvivors) {
  World world(2);
  world.start_training();
  world.silence(1, 5);
  world.settle();
  world.pass(61);
  world.settle();
  EXPECT_TRUE(world.decision.nodes.reservations.is_starved);
  EXPECT_THAT(world.placement(), ElementsAre("n0"));
  world.ahead.is_starved = true;
  world.settle();
  EXPECT_THAT(world.placement(), IsEmpty());
}

}  // namespace
}  // namespace deepscale::op
