#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

class Kueue : public testing::Test {
 protected:
  void SetUp() override {
    world.join_queue("team");
    world.settle();
    world.change_pods([](Pod& pod) { pod.reason = "SchedulingGated"; });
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
  EXPECT_THAT(world.decision.objects.delete_groups, IsEmpty());
}

TEST_F(Kueue, ALostNodeEndsTheGroupAndTheJobQueuesAgain) {
  world.silence(1, 5);
  world.settle();
  world.pass(30);
  world.settle();
  EXPECT_THAT(world.decision.objects.delete_groups, ElementsAre(group));
  EXPECT_THAT(groups_of_waiting_pods(), ElementsAre(testing::Ne(group), testing::Ne(group)));
}

TEST_F(Kueue, NoWorkloadIsEndedButTheJobsOwn) {
  world.change_pod(1, [](Pod& pod) { pod.group = "a-neighbours-group"; });
  world.silence(1, 5);
  world.settle();
  world.pass(30);
  world.settle();
  EXPECT_THAT(world.decision.objects.delete_groups, IsEmpty());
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
