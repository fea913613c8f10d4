#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Key, IsMadeAgainUnderTheNameThatAWaitingPodMounts) {
  World world(2);
  world.settle();
  const std::string mounted = world.job().pod_template.key_secret;
  EXPECT_THAT(world.decision.objects.restore_keys, IsEmpty());
  world.set_master_key("new");
  world.pass(3);
  world.settle();
  EXPECT_THAT(world.decision.objects.restore_keys, ElementsAre(mounted));
  world.start_pods();
  EXPECT_THAT(world.decision.objects.restore_keys, IsEmpty());
}

TEST(Key, NamesTheClusterInWhichAJobClaimsItsOutputFolder) {
  World world(2);
  const auto claimed_name = [&] {
    for (const Json& variable : world.job().pod_template.spec["containers"][0]["env"]) {
      if (text_at(variable, "name") == kJobVariable) return text_at(variable, "value");
    }
    return std::string();
  };
  const std::string here = claimed_name();
  EXPECT_THAT(to_text(make_pod_template(world.job().spec, "applied again", {}).spec),
              testing::HasSubstr(here));
  world.set_master_key("of another cluster");
  EXPECT_NE(claimed_name(), here);
}

TEST(Key, OfAnotherInstallationMakesThePodsSaveAndGo) {
  World world(4);
  world.start_training();
  const std::string before = world.pod(0).key_secret;
  world.set_master_key("new");
  world.settle();
  EXPECT_THAT(world.deletions, IsEmpty()) << "after an upgrade the name differs, and the key does not";

  for (auto& [uid, contact] : world.contacts)
    contact = {.silent_for = Seconds(0.1), .call_error = CallError::kOtherKey};
  world.settle();
  EXPECT_THAT(world.deletions,
              ElementsAre(Field(&PodDeletion::may_save, true), Field(&PodDeletion::may_save, true)));
  EXPECT_THAT(world.events, testing::Contains(Field(&Event::reason, reasons::kKeyChanged)));
  EXPECT_THAT(world.placement(), IsEmpty());
  world.finish_deletions();
  world.start_training();
  EXPECT_NE(world.pod(0).key_secret, before);
  EXPECT_EQ(world.status().restarts, 0);
}

}  // namespace
}  // namespace deepscale::op
