#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Finish, NeedsEveryNodeAndIsFinal) {
  World world(2, R"({"ttlSecondsAfterFinished": 100})");
  world.start_training();
  world.end_ranks(0, 0);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kRunning);
  world.end_ranks(1, 0);
  world.settle();
  EXPECT_EQ(world.status().phase, Phase::kSucceeded);
  EXPECT_EQ(world.decision.agents.directive, (Directive{.kind = Directive::Kind::kExit}));

  world.change_pod(0, end_container);
  world.change_pod(1, [](Pod& pod) { pod.state = Pod::State::kEnded; });  // its sidecar runs on
  world.pass(16);
  world.edit(R"({"suspend": true})");
  world.finish_deletions();
  EXPECT_THAT(world.placement(), ElementsAre("n0"));
  EXPECT_EQ(world.status().phase, Phase::kSucceeded);
  EXPECT_FALSE(world.decision.objects.delete_job);
  world.change_pod(0, [](Pod& pod) { pod.is_gone = true; });
  world.settle();
  EXPECT_EQ(world.pods_created, 2);
  world.pass(84);
  world.settle();
  EXPECT_TRUE(world.decision.objects.delete_job);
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
    EXPECT_TRUE(has_followed(*world.contacts[world.pod(0).uid].status, world.decision.agents.directive));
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
  EXPECT_THAT(world.decision.agents.endpoints, ElementsAre(Field(&Endpoint::pod_uid, world.pod(0).uid)));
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

}  // namespace
}  // namespace deepscale::op
