#include "operator/scheduler/queue.h"

#include <gmock/gmock.h>

#include "tests/support/sample_job.h"

namespace deepscale::op {
namespace {

TEST(Turns, GoByPriorityAndThenByAge) {
  ClusterState state({});
  const auto add = [&](const char* name, double created, const char* priority) {
    Json job = sample_job();
    job["metadata"].update(
        {{"name", name}, {"uid", name}, {"creationTimestamp", format_time(Time(Seconds(created)))}});
    job["spec"]["template"]["spec"]["priorityClassName"] = priority;
    state.set_job(read_job(job, {}));
  };
  add("old", 2, "");
  add("new", 3, "");
  add("urgent", 4, "high");
  add("modest", 1, "low");
  state.set_priority_class("high", {100});
  state.set_priority_class("usual", {10, true});
  state.set_priority_class("low", {5});
  EXPECT_THAT(queue_order(state), testing::ElementsAre("urgent", "old", "new", "modest"));
}

TEST(Turns, LetOneJobBeginInAPassAndOneInEachNamespaceTryAgain) {
  constexpr bool kRetry = true;
  constexpr bool kFirstTry = false;
  StartGate gate;
  EXPECT_FALSE(gate.has_any_begun());
  gate.note_begun("sweep", kRetry);
  EXPECT_TRUE(gate.has_any_begun());
  EXPECT_FALSE(gate.admits("sweep", kRetry));
  EXPECT_TRUE(gate.admits("sweep", kFirstTry));

  gate.note_creating("sweep");
  EXPECT_FALSE(gate.admits("sweep", kFirstTry));
  EXPECT_TRUE(gate.admits("other", kFirstTry));
  EXPECT_TRUE(gate.admits("other", kRetry));

  gate.note_begun("other", kFirstTry);
  EXPECT_FALSE(gate.admits("third", kFirstTry));
  EXPECT_FALSE(gate.admits("third", kRetry));
}

}  // namespace
}  // namespace deepscale::op
