#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Start, CreatesNothingForAJobThatIsBeingDeleted) {
  World world(2);
  Job job = world.job();
  job.is_deleted = true;
  world.state.set_job(job);
  world.decide();
  EXPECT_EQ(world.writes, 0);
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

}  // namespace
}  // namespace deepscale::op
