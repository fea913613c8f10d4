#include "operator/controller/dry_run.h"

#include <gmock/gmock.h>

#include "operator/controller/live_environment.h"
#include "tests/lib/kube/support/scripted_server.h"
#include "tests/support/sample_job.h"

namespace deepscale::op {
namespace {

TEST(DryRun, KeepsItsRefusalUntilAnotherVerdictOrUntilRealPodsAreAdmitted) {
  const kube::Reply refused = kube::answer(403, R"({"kind": "Status", "message": "exceeded quota"})");
  const kube::Reply admitted = kube::answer(201, "{}");
  const kube::ScriptedServer server(
      {refused, kube::status_answer(429, "TooManyRequests"), refused, refused, admitted, admitted});
  kube::Client client(server.config());
  const Job job = read_job(sample_job(), {});
  LiveEnvironment env(client, "127.0.0.1", 0, [] { return true; }, [] {});
  DryRun dry_run(env);
  Time now;
  // Returns the refusal as it stood once all earlier dry runs were answered.
  const auto ask_again = [&] {
    now += Seconds(11);
    for (;; std::this_thread::yield()) {
      std::string refusal = dry_run.refusal();
      if (dry_run.ask(job, {{0, "node"}}, now)) return refusal;
    }
  };

  EXPECT_EQ(ask_again(), "");
  EXPECT_EQ(ask_again(), "exceeded quota");
  EXPECT_EQ(ask_again(), "exceeded quota");  // the second got no verdict
  dry_run.forget();
  EXPECT_EQ(ask_again(), "");  // the third was under way
  EXPECT_EQ(ask_again(), "exceeded quota");
  EXPECT_EQ(ask_again(), "");
}

}  // namespace
}  // namespace deepscale::op
