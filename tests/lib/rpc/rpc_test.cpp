#include <gmock/gmock.h>

#include <atomic>

#include "lib/rpc/fleet.h"
#include "lib/rpc/messages.h"
#include "lib/rpc/signing.h"
#include "tests/support/test_support.h"

namespace deepscale::rpc {
namespace {

using namespace std::chrono_literals;

const JobIdentity kJob{"job", job_key("master", "job")};

/// Stands in for an agent: it runs whatever attempt it is told to.
class StandIn {
 public:
  explicit StandIn(const std::string& pod_uid)
      : pod_uid_(pod_uid),
        listener_(
            {"127.0.0.1", 0, pod_uid},
            [](const std::string& uid) { return uid == kJob.uid ? std::optional(kJob.key) : std::nullopt; },
            [this](const std::string&, const Json& request) { return answer(request); }) {}

  Endpoint endpoint() const { return {"127.0.0.1", listener_.port(), pod_uid_}; }
  int calls() const { return calls_; }

  std::optional<Receipt> report(const std::string& pod_uid, const JobIdentity& job = kJob) {
    const std::scoped_lock lock(mutex_);
    const std::optional<Json> answer = call(report_to_, job, Report{pod_uid});
    return answer ? std::optional(answer->get<Receipt>()) : std::nullopt;
  }

  void forget_assignment() {
    const std::scoped_lock lock(mutex_);
    assignment = {};
  }

  Directive assignment;
  std::atomic<int> whole_directives = 0;

  void fail() {
    const std::scoped_lock lock(mutex_);
    status_.state = AgentStatus::State::kFailed;
  }

 private:
  Json answer(const Inquiry& inquiry) {
    const std::scoped_lock lock(mutex_);
    ++calls_;
    if (inquiry.report_to) report_to_ = *inquiry.report_to;
    if (inquiry.directive) ++whole_directives;
    const auto directive =
        inquiry.changes.is_null() ? inquiry.directive : with_changes(assignment, inquiry.changes);
    if (directive) status_ = {AgentStatus::State::kRunning, (assignment = *directive).attempt};
    return status_;
  }

  std::string pod_uid_;
  std::mutex mutex_;
  AgentStatus status_;
  Endpoint report_to_;
  std::atomic<int> calls_ = 0;
  Listener listener_;
};

TEST(Signing, IsHmacSha256) {  // RFC 4231, case 2
  EXPECT_EQ(sign("Jefe", "what do ya want for nothing?"),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

TEST(Channel, ReachesOnlyTheNamedPodWithItsJobsKey) {
  const StandIn agent("pod");
  EXPECT_FALSE(call(agent.endpoint(), {"job", job_key("master", "other job")}, Inquiry{}));
  EXPECT_FALSE(call(agent.endpoint(), {"other job", job_key("master", "other job")}, Inquiry{}));
  EXPECT_FALSE(call({"127.0.0.1", agent.endpoint().port, "earlier pod"}, kJob, Inquiry{}));
  EXPECT_EQ(agent.calls(), 0);
  EXPECT_TRUE(call(agent.endpoint(), kJob, Inquiry{}));
}

TEST(Channel, TakesNoCallTwiceOrAltered) {
  const StandIn agent("pod");
  const StandIn restarted("pod");
  const auto post = [](const StandIn& to, const char* path, const std::string& body) {
    return *http_post("127.0.0.1", to.endpoint().port, path, body);
  };
  const std::string body = seal_call(kJob, "pod", post(agent, "/challenge", "").body, "nonce", Inquiry{});
  for (const std::string& wrong : {body + " ", body.substr(1), std::string(), std::string(9, '\n')}) {
    EXPECT_EQ(post(agent, "/call", wrong).status, 403);
  }
  const HttpAnswer answer = post(agent, "/call", body);
  EXPECT_EQ(answer.status, 200);
  EXPECT_EQ(post(agent, "/call", body).status, 403);
  EXPECT_EQ(post(agent, "/call", answer.body).status, 403);
  EXPECT_EQ(post(restarted, "/call", body).status, 403);
  EXPECT_EQ(agent.calls(), 1);
}

TEST(Channel, BelievesNoRecordedAnswer) {
  const StandIn agent("pod");
  std::string recorded;
  const HttpServer relay("127.0.0.1", 0, [&](const std::string& path, const std::string& body) {
    if (path == "/call" && !recorded.empty()) return HttpAnswer{200, recorded};
    const HttpAnswer answer = *http_post("127.0.0.1", agent.endpoint().port, path, body);
    if (path == "/call") recorded = answer.body;
    return answer;
  });
  EXPECT_TRUE(call({"127.0.0.1", relay.port(), "pod"}, kJob, Inquiry{}));
  EXPECT_FALSE(call({"127.0.0.1", relay.port(), "pod"}, kJob, Inquiry{}));
}

TEST(ReplayGuard, ForgetsANonceOnlyAfterItsChallengeHasExpired) {
  ReplayGuard guard;
  const auto start = ReplayGuard::Clock::now();
  const std::string challenge = guard.challenge(start);
  EXPECT_TRUE(guard.admit(challenge, "a", start));
  EXPECT_TRUE(guard.admit(challenge, "b", start + 9s));
  for (const auto later : {0s, 9s, 11s, 60s}) EXPECT_FALSE(guard.admit(challenge, "a", start + later));
  EXPECT_FALSE(guard.admit(challenge, "c", start + 11s));
  EXPECT_FALSE(guard.admit(guard.challenge(start + 1h), "d", start));
}

/// Makes one call, and leaves its challenge in it for the next.
std::optional<Json> dial(Dialer::Call& call) {
  Dialer dialer;
  bool has_ended = false;
  std::optional<Json> result;
  call.on_end = [&](const Dialer::Outcome& outcome) {
    has_ended = true;
    result = outcome.answer;
    call.challenge = outcome.challenge;
  };
  dialer.start(call);
  while (!has_ended) dialer.advance(Dialer::Clock::now() + 1h);
  return result;
}

Dialer::Call call_of(const Endpoint& to) { return {to, kJob, std::make_shared<const std::string>("{}")}; }

TEST(Dialer, UsesAChallengeAgainUntilItIsRefused) {
  const StandIn agent("pod");
  const StandIn restarted("pod");
  Dialer::Call call = call_of(agent.endpoint());
  EXPECT_TRUE(dial(call));
  const auto asked = call.challenge.asked;
  EXPECT_TRUE(dial(call));
  EXPECT_EQ(call.challenge.asked, asked);
  call.to = restarted.endpoint();
  EXPECT_TRUE(dial(call));
  call.job.key = "another key";
  EXPECT_FALSE(dial(call));
  EXPECT_EQ(agent.calls() + restarted.calls(), 3);
}

TEST(Dialer, SendsARequestThatTakesManyWrites) {
  const auto request = std::make_shared<const std::string>(std::string(size_t{6} << 20, ' ') + "{}");
  std::atomic<bool> has_arrived = false;
  const HttpServer server("127.0.0.1", 0, [&](const std::string&, const std::string& body) {
    if (body.ends_with(*request)) has_arrived = true;
    return HttpAnswer{200, "challenge"};
  });
  Dialer::Call call{{"127.0.0.1", server.port(), "pod"}, kJob, request};
  EXPECT_TRUE(eventually([&] { return !dial(call) && has_arrived; }));
}

TEST(Dialer, GetsNothingFromWhatIsNoAgent) {
  const HttpServer talkative("127.0.0.1", 0, [](const std::string&, const std::string&) {
    return HttpAnswer{200, std::string(size_t{2} << 20, 'x')};
  });
  const int closed = StandIn("pod").endpoint().port;
  for (const Endpoint& to :
       {Endpoint{"127.0.0.1", talkative.port()}, Endpoint{"127.0.0.1", closed}, Endpoint{}}) {
    Dialer::Call call = call_of(to);
    EXPECT_FALSE(dial(call)) << to.port;
  }
}

TEST(Fleet, ReachesAJobWhileManyAgentsOfAnotherAreSilent) {
  std::atomic<bool> may_answer = false;
  const HttpServer frozen("127.0.0.1", 0, [&](const std::string&, const std::string&) {
    may_answer.wait(false);
    return HttpAnswer{404, ""};
  });
  std::vector<Endpoint> silent(1000);
  for (size_t i = 0; i < silent.size(); ++i) silent[i] = {"127.0.0.1", frozen.port(), std::to_string(i)};
  const StandIn agent("pod");
  Fleet fleet({.address = "127.0.0.1"});
  fleet.direct({"another job", "key"}, silent, {});
  fleet.direct(kJob, {agent.endpoint()}, {});
  EXPECT_TRUE(eventually([&] { return fleet.take_news("job"); }));
  const auto has_timed_out = [](const auto& each) { return each.second.silent_for > 0s; };
  EXPECT_LT(std::ranges::count_if(fleet.contacts("another job"), has_timed_out), 500);
  EXPECT_TRUE(eventually([&] { return std::ranges::any_of(fleet.contacts("another job"), has_timed_out); }));
  may_answer = true;
  may_answer.notify_all();
}

TEST(Fleet, TellsAnAgentWithAnotherKeyFromOneThatHasEnded) {
  const StandIn agent("pod");
  const Endpoint ended = StandIn("ended").endpoint();
  Fleet fleet({.address = "127.0.0.1"});
  fleet.direct({"job", job_key("new master", "job")}, {agent.endpoint(), ended}, {});
  EXPECT_TRUE(eventually([&] {
    auto contacts = fleet.contacts("job");
    return contacts["pod"].call_error == CallError::kOtherKey &&
           contacts["ended"].call_error == CallError::kNoAgent;
  }));
}

TEST(Fleet, NeverEndsAPredecessorsSaveButTellsAPodThatWasGivenUp) {
  StandIn agent("earlier");
  Fleet fleet({.address = "127.0.0.1"});
  fleet.direct(kJob, {}, {Directive::Kind::kHalt, 3}, {{agent.endpoint()}});
  ASSERT_TRUE(eventually([&] { return fleet.contacts("job")["earlier"].status.has_value(); }));
  EXPECT_EQ(fleet.contacts("job")["earlier"].status->attempt, 0);
  EXPECT_EQ(agent.report("earlier")->ended_attempt, 0);
  EXPECT_EQ(agent.report("given up")->ended_attempt, 3);
  fleet.direct(kJob, {}, {Directive::Kind::kRun, 3});
  EXPECT_EQ(agent.report("given up")->ended_attempt, 2);
}

/// Twenty agents, of which the fleet's rounds ask only the first three, once.
class QuietFleet : public testing::Test {
 protected:
  void SetUp() override {
    std::vector<Endpoint> endpoints(20);
    for (int i = 0; i < 20; ++i) {
      endpoints[i] = agents.emplace_back(std::make_unique<StandIn>(std::to_string(i)))->endpoint();
    }
    fleet.direct(kJob, endpoints, {Directive::Kind::kRun, 1, endpoints});
    ASSERT_TRUE(eventually([&] {
      return std::ranges::all_of(fleet.contacts("job"), [](const auto& each) {
        return each.second.status && each.second.status->attempt == 1;
      });
    }));
  }

  std::vector<std::unique_ptr<StandIn>> agents;
  Fleet fleet{{.address = "127.0.0.1", .round = 1h}};
};

TEST_F(QuietFleet, ChecksAReportedAgentForItself) {
  agents[11].reset();
  EXPECT_FALSE(agents[10]->report("11", {"job", "another key"}));
  EXPECT_EQ(fleet.contacts("job")["11"].silent_for, 0s);
  EXPECT_TRUE(agents[10]->report("11"));
  EXPECT_TRUE(eventually([&] { return fleet.contacts("job")["11"].silent_for > 300ms; }));
}

TEST_F(QuietFleet, SendsOnlyTheChangesToThoseThatKnowTheLastAssignment) {
  agents[3]->forget_assignment();
  agents[7] = std::make_unique<StandIn>("new");
  Directive next{Directive::Kind::kRun, 2};
  for (const auto& agent : agents) next.hosts.push_back(agent->endpoint());
  fleet.direct(kJob, next.hosts, next);
  ASSERT_TRUE(eventually([&] {
    return std::ranges::all_of(fleet.contacts("job"), [](const auto& each) {
      return each.second.status && each.second.status->attempt == 2;
    });
  }));
  for (size_t i = 0; i < agents.size(); ++i) {
    EXPECT_EQ(agents[i]->assignment, next);
    EXPECT_EQ(agents[i]->whole_directives, i == 3 ? 2 : 1);
  }
}

TEST_F(QuietFleet, AsksEveryAgentAfterAFailure) {
  const int before = agents[15]->calls();
  agents[7]->fail();
  ASSERT_TRUE(agents[7]->report("7"));
  EXPECT_TRUE(eventually([&] { return agents[15]->calls() > before; }));
  EXPECT_EQ(fleet.contacts("job")["7"].status->state, AgentStatus::State::kFailed);
}

}  // namespace
}  // namespace deepscale::rpc
