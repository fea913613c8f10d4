// What is asked, and how often. tests/e2e has a real API server's answers.

#include "operator/metrics/access.h"

#include <gmock/gmock.h>

#include "tests/lib/kube/support/scripted_server.h"

namespace deepscale::op {
namespace {

kube::Reply review_of_token(bool is_known) {
  const Json user = {{"username", "ann"}, {"groups", Json::array({"watchers"})}};
  return kube::answer(201, to_text({{"status", {{"authenticated", is_known}, {"user", user}}}}));
}

kube::Reply review_of_access(bool is_allowed) {
  return kube::answer(201, to_text({{"status", {{"allowed", is_allowed}}}}));
}

TEST(MetricsAccess, RemembersEachVerdictForAWhileAndNoFailure) {
  const kube::ScriptedServer server({review_of_token(true), review_of_access(true), review_of_token(false),
                                     review_of_token(true), review_of_access(false),
                                     kube::status_answer(403, "Forbidden"), review_of_token(true),
                                     review_of_access(true)});
  kube::Client client(server.config());
  MetricsAccess access(client);
  const struct {
    const char* header;
    int second;
    Access verdict;
    size_t requests;
  } history[] = {{"", 0, Access::kUnauthenticated, 0},         {"Basic a", 0, Access::kUnauthenticated, 0},
                 {"Bearer ", 0, Access::kUnauthenticated, 0},  {"Bearer a", 0, Access::kAllowed, 2},
                 {"Bearer b", 0, Access::kUnauthenticated, 3}, {"Bearer b", 29, Access::kUnauthenticated, 3},
                 {"bearer a", 59, Access::kAllowed, 3},        {"Bearer a", 60, Access::kForbidden, 5},
                 {"Bearer a", 89, Access::kForbidden, 5},      {"Bearer a", 90, Access::kUndecided, 6},
                 {"Bearer a", 90, Access::kAllowed, 8}};
  for (const auto& [header, second, verdict, requests] : history) {
    EXPECT_EQ(access.judge(header, MetricsAccess::Clock::time_point(std::chrono::seconds(second))), verdict)
        << header << " at " << second;
    ASSERT_EQ(server.requests().size(), requests) << header << " at " << second;
  }
  EXPECT_EQ(Json::parse(server.requests()[1].body)["spec"],
            Json::parse(R"({"user": "ann", "groups": ["watchers"],
    "nonResourceAttributes": {"path": "/metrics", "verb": "get"}})"));
}

}  // namespace
}  // namespace deepscale::op
