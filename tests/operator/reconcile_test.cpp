#include <gmock/gmock.h>

#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr const char* kProgram =
    R"({"train": null, "template": {"spec": {"containers": [{"image": "a", "command": ["b"]}]}}})";

void end_container(Pod& pod) {
  pod.state = Pod::State::kEnded;
  pod.is_over = true;
  pod.detail = "code 137, OOMKilled";
}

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
  EXPECT_EQ(world.plan.directive.kind, Directive::Kind::kRun);
  EXPECT_EQ(world.plan.directive.attempt, 1);
  EXPECT_THAT(world.plan.directive.hosts, ElementsAre(Field(&Endpoint::pod_uid, world.pod(0).uid),
                                                      Field(&Endpoint::pod_uid, world.pod(1).uid)));
}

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

TEST(Start, FailsBeforeAnyPodForWhatOnlyTheOperatorCanTell) {
  const struct {
    const char* patch;
    Claim claim;
    const char* message;
  } cases[] = {
      {"{}", Claim::kMissing, "has no PersistentVolumeClaim shared"},
      {"{}", Claim::kSingleNode, "shared is not ReadWriteMany"},
      {R"({"volume": null})", Claim::kShared, "Set spec.volume.claimName"},
      {R"({"train": {"model": {"hiden_size": 1}}})", Claim::kShared, "hiden_size: unknown field"},
  };
  for (const auto& each : cases) {
    World world(4, each.patch);
    world.claim = each.claim;
    world.pass(6);
    world.settle();
    EXPECT_EQ(world.status().phase, Phase::kFailed);
    EXPECT_THAT(world.status().message, HasSubstr(each.message));
    EXPECT_EQ(world.pods_created, 0);
  }
}

TEST(Start, WaitsAMomentForAClaimThatIsAppliedWithIt) {
  World world(2);
  world.claim = Claim::kMissing;
  world.settle();
  world.claim = Claim::kShared;
  world.start_training();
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

TEST(Start, ChoosesAgainWhenANodeDoesNotTakeThePod) {
  const std::function<void(Pod&)> refusals[] = {
      [](Pod& pod) { pod.unschedulable_since = Time(); },
      [](Pod& pod) {
        pod.state = Pod::State::kRejected;
        pod.is_over = true;
      },
  };
  for (const auto& refuse : refusals) {
    World world(3);
    world.settle();
    world.change_pod(1, refuse);
    world.settle();
    world.finish_deletions();
    EXPECT_THAT(world.placement(), ElementsAre("n0", "n2"));
    EXPECT_EQ(world.status().restarts, 0);
  }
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

TEST(Start, ChargesOneRestartForEachSetOfPodsThatCrashes) {
  World world(2, R"({"recovery": {"maxRestarts": 2}})");
  for (int round = 0; round < 3; ++round) {
    world.pass(60);
    world.finish_deletions();
    for (const int rank : {0, 1}) {
      world.change_pod(rank, end_container);
      world.settle();
    }
  }
  EXPECT_EQ(world.status().phase, Phase::kFailed);
  EXPECT_THAT(world.status().message, testing::AllOf(HasSubstr("after 2 restarts"), HasSubstr("OOMKilled")));
}

TEST(Start, LetsADeletedJobOfTheSameNameSaveFirst) {
  World world(4);
  Pod old{.ns = "ns", .uid = "old", .job_name = "job", .job_uid = "old job", .rank = 0, .node = "n0"};
  old.state = Pod::State::kRunning;
  old.deadline = world.now + Seconds(600);
  world.state.set_pod(old, world.now);
  world.settle();
  EXPECT_EQ(world.pods_created, 0);
  world.finish_deletions();
  world.start_training();
  EXPECT_THAT(world.status().recoveries, IsEmpty());
}

TEST(Recovery, RestartsInPlaceUntilTheLimit) {
  World world(2, R"({"recovery": {"maxRestarts": 2}})");
  world.start_training();
  const int first_port = world.plan.directive.master_port;
  for (const int attempt : {2, 3}) {
    world.end_ranks(1, 3);
    world.settle();
    world.pass(60);
    world.settle();
    EXPECT_EQ(world.plan.directive.attempt, attempt);
    EXPECT_NE(world.plan.directive.master_port, first_port);
    world.train_to(10);
  }
  world.end_ranks(1, 3);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kFailed);
  EXPECT_EQ(world.status().restarts, 2);
  EXPECT_THAT(world.status().message, HasSubstr("rank 1 on n1 exited with code 3: it broke"));
  EXPECT_EQ(world.plan.directive, (Directive{.kind = Directive::Kind::kExit, .exit_code = 1}));
  EXPECT_EQ(world.pods_created, 2);
  EXPECT_THAT(world.removals, IsEmpty());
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
  EXPECT_EQ(world.plan.directive.kind, Directive::Kind::kHalt);
  world.pass(1);
  world.settle();
  world.train_to(20);
  EXPECT_EQ(world.status().restarts, 2);
  world.pass(3601);
  world.settle();
  EXPECT_EQ(world.status().restarts, 0);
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

TEST(Recovery, WaitsForAReplacementAndSaysSo) {
  World world(2);
  world.start_training();
  world.silence(1, 5);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kRecovering);
  EXPECT_THAT(world.status().message,
              HasSubstr("needs 1 more node, 0 are free. Of the others: 1 with a pod that was given up"));
  EXPECT_THAT(world.placement(), ElementsAre("n0"));
  EXPECT_EQ(world.plan.directive.kind, Directive::Kind::kHalt);
  world.finish_deletions();  // the node is back
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n1"));
}

TEST(Recovery, PutsANewPodWhereTheAgentDied) {
  World world(6, R"({"nodes": 3})");
  world.start_training();
  world.change_pod(2, end_container);
  world.decide(true);
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n0", "n1", "n2"));
  EXPECT_EQ(world.pods_created, 4);
  EXPECT_EQ(world.status().restarts, 1);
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

TEST(Start, FailsWithTheServersWordsForAPodThatIsInvalid) {
  World world(2);
  world.refusal = {true, "limits: Required value", world.now};
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kFailed);
  EXPECT_THAT(world.events, ElementsAre(Field(&Event::message, HasSubstr("limits: Required value"))));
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

TEST(Start, CreatesNothingForAJobThatIsBeingDeleted) {
  World world(2);
  Job job = world.job();
  job.is_deleted = true;
  world.state.set_job(job);
  world.decide();
  EXPECT_EQ(world.writes, 0);
}

TEST(Recovery, NoticesAPodThatVanishedWhileTheOperatorWasAway) {
  World world(2);
  world.start_training();
  world.change_pod(1, [](Pod& pod) { pod.is_gone = true; });
  world.pass(61);
  world.state.expire(world.now);
  world.settle();
  world.start_pods();
  EXPECT_EQ(world.status().attempt, 2);
  EXPECT_EQ(world.status().restarts, 0);
}

TEST(Start, BlamesNoNodeForAClaimThatIsNotBound) {
  World world(4);
  world.settle();
  world.change_pod(0, [](Pod& pod) {
    pod.unschedulable_since = Time();
    pod.reason = "Unschedulable";
    pod.detail = "0/5 nodes are available: pod has unbound immediate PersistentVolumeClaims.";
  });
  world.settle();
  EXPECT_THAT(world.status().message, HasSubstr("until its claims exist and are bound"));
  EXPECT_THAT(world.status().recoveries, IsEmpty());
}

TEST(Start, GivesUpOnAContainerThatIsNeverCreated) {
  World world(2);
  world.settle();
  world.change_pod(0, [](Pod& pod) { pod.reason = "ContainerCreating"; });
  world.pass(30);
  world.settle();
  EXPECT_TRUE(world.events.back().is_warning);
  EXPECT_THAT(world.events.back().message, HasSubstr("cannot mount a volume"));
  world.pass(1800);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kFailed);
}

TEST(Suspend, WithAFaultyEditSavesAndWaitsForItToBeMended) {
  World world(2);
  world.start_training();
  world.edit(R"({"suspend": true, "template": {"spec": {"nodeName": "n0"}}})");
  world.settle();
  EXPECT_THAT(world.removals, testing::Each(Field(&Removal::may_save, true)));
  world.edit(R"({"suspend": false})");
  world.finish_deletions();
  EXPECT_EQ(world.status().phase, Phase::kSuspended);
  EXPECT_THAT(world.status().message, HasSubstr("nodeName"));
  world.edit(R"({"template": null})");
  world.start_training();
}

TEST(Suspend, WaitsForTheSaveAndNotForASidecar) {
  World world(2, R"({"nodes": 1})");
  world.start_training();
  const Pod earlier = world.pod(0);
  world.edit(R"({"suspend": true})");
  world.settle();
  world.edit(R"({"suspend": false})");
  world.pass(500);
  // A deleted job of this name has another key.
  for (const Rebuff rebuff : {Rebuff::kNone, Rebuff::kOtherKey}) {
    world.contacts[earlier.uid].rebuff = rebuff;
    world.settle();
    EXPECT_THAT(world.placement(), IsEmpty());
    EXPECT_THAT(world.plan.predecessors, ElementsAre(Field(&Endpoint::pod_uid, earlier.uid)));
    EXPECT_THAT(world.plan.agents, IsEmpty());
  }
  world.contacts[earlier.uid].rebuff = Rebuff::kNoAgent;
  world.settle();
  EXPECT_THAT(world.placement(), ElementsAre("n1"));
}

TEST(Progress, IsWrittenEveryTenSeconds) {
  World world(2);
  world.start_training();
  world.pass(9);
  world.train_to(20);
  EXPECT_EQ(world.status().progress->step, 10);
  world.pass(1);
  world.settle();
  EXPECT_EQ(world.status().progress->step, 20);
}

TEST(Suspend, LetsThePodsSaveAndPlacesAfresh) {
  World world(4);
  world.start_training();
  world.edit(R"({"suspend": true})");
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kSuspended);
  EXPECT_THAT(world.removals, ElementsAre(Field(&Removal::may_save, true), Field(&Removal::may_save, true)));
  EXPECT_THAT(world.plan.agents, IsEmpty());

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

TEST(Finish, NeedsEveryNodeAndIsFinal) {
  World world(2, R"({"ttlSecondsAfterFinished": 100})");
  world.start_training();
  world.end_ranks(0, 0);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kRunning);
  world.end_ranks(1, 0);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kSucceeded);
  EXPECT_EQ(world.plan.directive, (Directive{.kind = Directive::Kind::kExit}));

  world.change_pod(0, end_container);
  world.change_pod(1, [](Pod& pod) { pod.state = Pod::State::kEnded; });  // its sidecar runs on
  world.pass(16);
  world.edit(R"({"suspend": true})");
  world.finish_deletions();
  EXPECT_THAT(world.placement(), ElementsAre("n0"));
  EXPECT_EQ(world.status().phase, Phase::kSucceeded);
  EXPECT_FALSE(world.plan.delete_job);
  world.change_pod(0, [](Pod& pod) { pod.is_gone = true; });
  world.settle();
  EXPECT_EQ(world.pods_created, 2);
  world.pass(84);
  world.settle();
  EXPECT_TRUE(world.plan.delete_job);
}

TEST(Finish, OfOneNodeOutlastsItsPodAndTheOperator) {
  const std::pair<const char*, std::function<void(World&)>> losses[] = {
      {"silence", [](World& world) { world.silence(1, 60); }},
      {"a drain", [](World& world) { world.change_pod(1, [](Pod& pod) { pod.deadline = Time::max(); }); }},
      {"the agent's death", [](World& world) { world.change_pod(1, end_container); }},
      {"a deletion", [](World& world) { world.change_pod(1, [](Pod& pod) { pod.is_gone = true; }); }},
      {"the node's deletion", [](World& world) { world.state.remove_node("n1"); }},
      {"an edit of the size", [](World& world) { world.edit(R"({"nodes": 1})"); }}};
  for (const auto& [name, lose] : losses) {
    SCOPED_TRACE(name);
    World world(3, kProgram);
    world.start_training();
    const std::string finished = world.pod(1).uid;
    world.end_ranks(1, 0);
    world.settle();
    EXPECT_THAT(world.status().finished_nodes, ElementsAre(1));
    lose(world);
    world.settle();
    world.contacts.erase(finished);
    world.pass(100);
    world.state.expire(world.now);
    world.settle();
    EXPECT_TRUE(has_followed(*world.contacts[world.pod(0).uid].status, world.plan.directive));
    world.end_ranks(0, 0);
    world.settle();
    EXPECT_EQ(world.status().phase, Phase::kSucceeded);
    EXPECT_EQ(world.status().attempt, 1);
    EXPECT_EQ(world.pods_created, 2);
  }
}

TEST(Finish, ThatNoOperatorSawIsLearnedFromTheNeighbour) {
  World world(3, kProgram);
  world.start_training();
  auto contacts = std::exchange(world.contacts, {});
  world.change_pod(1, [](Pod& pod) { pod.is_gone = true; });
  world.pass(61);
  world.state.expire(world.now);
  world.settle();
  EXPECT_THAT(world.plan.agents, ElementsAre(Field(&Endpoint::pod_uid, world.pod(0).uid)));
  Contact& survivor = world.contacts[world.pod(0).uid] = contacts[world.pod(0).uid];
  survivor.status->finished_after = 1;
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kRunning);
  EXPECT_THAT(world.status().finished_nodes, ElementsAre(1));

  world.end_ranks(0, 1);  // the next attempt needs every rank again
  world.start_training();
  EXPECT_EQ(world.status().attempt, 2);
  EXPECT_THAT(world.status().finished_nodes, IsEmpty());
}

TEST(Recovery, StartsAUsersProgramOnlyOnceTheLostNodeHasStoppedIt) {
  for (const bool is_reported : {false, true}) {
    World world(3, kProgram);
    world.start_training();
    Pod lost = world.pod(1);
    world.silence(1, 5);
    world.settle();
    world.start_pods();
    world.pass(kSelfHaltMargin.count() - 1);
    world.settle();
    EXPECT_EQ(world.status().attempt, 1);
    end_container(lost);
    is_reported ? world.state.set_pod(lost, world.now) : world.pass(1);
    world.settle();
    EXPECT_EQ(world.status().attempt, 2);
  }
}

TEST(Key, IsMadeAgainUnderTheNameThatAWaitingPodMounts) {
  World world(2);
  world.settle();
  const std::string mounted = world.job().pod_template.key_secret;
  EXPECT_THAT(world.plan.awaited_keys, IsEmpty());
  world.set_master_key("new");
  world.pass(3);
  world.settle();
  EXPECT_THAT(world.plan.awaited_keys, ElementsAre(mounted));
  world.start_pods();
  EXPECT_THAT(world.plan.awaited_keys, IsEmpty());
}

TEST(Key, OfAnotherInstallationMakesThePodsSaveAndGo) {
  World world(4);
  world.start_training();
  const std::string before = world.pod(0).key_secret;
  world.set_master_key("new");
  world.settle();
  EXPECT_THAT(world.removals, IsEmpty()) << "after an upgrade the name differs, and the key does not";

  for (auto& [uid, contact] : world.contacts)
    contact = {.silent_for = Seconds(0.1), .rebuff = Rebuff::kOtherKey};
  world.settle();
  EXPECT_THAT(world.removals, ElementsAre(Field(&Removal::may_save, true), Field(&Removal::may_save, true)));
  EXPECT_THAT(world.events, testing::Contains(Field(&Event::reason, "KeyChanged")));
  EXPECT_THAT(world.placement(), IsEmpty());
  world.finish_deletions();
  world.start_training();
  EXPECT_NE(world.pod(0).key_secret, before);
  EXPECT_EQ(world.status().restarts, 0);
}

TEST(Output, OnNoVolumeIsRefusedToAProgramThatAsksForIt) {
  const std::pair<const char*, bool> cases[] = {
      {"{}", false},
      {R"({"template": {"spec": {"containers": [{"command": ["b", "--out={outputDir}/x"]}]}}})", true},
      {R"({"template": {"spec": {"containers": [{"command": ["b", "{{outputDir}}"]}]}}})", false},
      {R"({"launcher": "mpi", "launcherArgs": ["{outputDir}"]})", true},
      {R"({"deepspeedConfig": {"inline": {"a": "{outputDir}"}}})", true},
      {R"({"deepspeedConfig": {"path": "c.json", "overrides": {"a": "{outputDir}"}}})", true},
  };
  for (const auto& [patch, is_refused] : cases) {
    World world(2, kProgram);
    world.edit(R"({"volume": null})");
    world.edit(patch);
    world.settle();
    EXPECT_EQ(world.status().message.starts_with("spec.volume: the job uses {outputDir}"), is_refused)
        << patch;
    EXPECT_EQ(world.pods_created, is_refused ? 0 : 2) << patch;
    EXPECT_THAT(world.job().pod_template.spec["containers"][0]["command"],
                testing::Contains("--output-vanishes"));
  }
}

}  // namespace
}  // namespace deepscale::op
