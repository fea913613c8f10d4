#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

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

}  // namespace
}  // namespace deepscale::op
