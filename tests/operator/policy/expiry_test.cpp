#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Expiry, DeletesPodsThatRunOnAndThenTheJob) {
  const struct {
    const char* ttl;
    double seconds;
    size_t deleted_pods;
    bool deletes_job;
  } cases[] = {{"100", 15, 0, false},
               {"100", 99, 2, false},
               {"100", 100, 2, true},
               {"0", 0, 0, true},
               {"null", 1e6, 2, false}};
  for (const auto& each : cases) {
    SCOPED_TRACE(testing::Message() << each.ttl << " after " << each.seconds);
    World world(2, std::string(R"({"ttlSecondsAfterFinished": )") + each.ttl + "}");
    world.start_training();
    for (const int rank : {0, 1}) world.end_ranks(rank, 0);
    world.decide();
    world.pass(each.seconds);
    world.decide();
    EXPECT_THAT(world.deletions, SizeIs(each.deleted_pods));
    EXPECT_EQ(world.decision.objects.delete_job, each.deletes_job);
  }
}

}  // namespace
}  // namespace deepscale::op
