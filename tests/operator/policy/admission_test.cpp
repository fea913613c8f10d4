#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Start, FailsBeforeAnyPodForWhatOnlyTheOperatorCanTell) {
  const struct {
    const char* patch;
    VolumeAccess volume;
    const char* message;
  } cases[] = {
      {"{}", VolumeAccess::kMissing, "has no PersistentVolumeClaim shared"},
      {"{}", VolumeAccess::kSingleNode, "shared is not ReadWriteMany"},
      {R"({"volume": null})", VolumeAccess::kShared, "Set spec.volume.claimName"},
      {R"({"train": {"model": {"hiden_size": 1}}})", VolumeAccess::kShared, "hiden_size: unknown field"},
  };
  for (const auto& each : cases) {
    World world(4, each.patch);
    world.volume = each.volume;
    world.pass(6);
    world.settle();
    EXPECT_EQ(world.status().phase, Phase::kFailed);
    EXPECT_THAT(world.status().message, HasSubstr(each.message));
    EXPECT_EQ(world.pods_created, 0);
  }
}

TEST(Start, WaitsAMomentForAClaimThatIsAppliedWithIt) {
  World world(2);
  world.volume = VolumeAccess::kMissing;
  world.settle();
  world.volume = VolumeAccess::kShared;
  world.start_training();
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
