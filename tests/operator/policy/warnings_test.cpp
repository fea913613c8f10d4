#include "tests/operator/world.h"

namespace deepscale::op {
namespace {

TEST(Save, ThatOutlastsTheGracePeriodIsWarnedOfOnce) {
  World world(2, R"({"template": {"spec": {"terminationGracePeriodSeconds": 30}}})");
  world.start_training();
  world.events.clear();
  for (const double seconds : {29, 31, 40}) {
    for (auto& [uid, contact] : world.contacts) contact.status->progress.save_seconds = seconds;
    world.settle();
    EXPECT_THAT(world.events, SizeIs(seconds > 30 ? 1 : 0));
  }
  EXPECT_TRUE(world.events.at(0).reason.is_warning);
  EXPECT_THAT(world.status().message, HasSubstr("raise terminationGracePeriodSeconds"));
}

TEST(SlowNetwork, IsToldOnceWhereTheNodesHaveABetterOne) {
  const struct {
    const char* offered;
    const char* container;
    const char* wanted;
  } cases[] = {
      {"rdma/ib", "{}", "offer rdma/ib. Add that to the container's limits"},
      {"nvidia.com/mlnxnics", R"({"resources": {"limits": {"nvidia.com/mlnxnics": 1}}})", "needs libibverbs"},
      {"vpc.amazonaws.com/efa", R"({"resources": {"limits": {"vpc.amazonaws.com/efa": 1}}})", "aws-ofi-nccl"},
      {"rdma/ib", R"({"env": [{"name": "NCCL_NET", "value": "socket"}]})", nullptr},
      {"nvidia.com/gpu", "{}", nullptr},
  };
  for (const auto& each : cases) {
    SCOPED_TRACE(std::string(each.offered) + each.container);
    World world(0, std::string(R"({"template": {"spec": {"containers": [)") + each.container + "]}}}");
    for (const char* name : {"n0", "n1"})
      world.state.set_node(
          {.name = name, .ready = true, .allocatable = {{"pods", 1000}, {each.offered, 1000}}});
    world.start_training();
    world.events.clear();
    world.contacts[world.pod(1).uid].status->uses_sockets = true;
    world.settle();
    ASSERT_THAT(world.events, SizeIs(each.wanted == nullptr ? 0 : 1));
    if (each.wanted == nullptr) continue;
    EXPECT_TRUE(world.events[0].reason.is_warning);
    EXPECT_THAT(world.status().message, HasSubstr(each.wanted));
  }
}

}  // namespace
}  // namespace deepscale::op
