#include "trainer-image/agent/state/agent_state.h"

#include <gmock/gmock.h>

namespace deepscale::agent {
namespace {

using Kind = Directive::Kind;
using State = AgentStatus::State;

rpc::Inquiry told(Kind kind, int attempt, const std::string& pod = "me") {
  return {Directive{kind, attempt, {{.pod_uid = pod}}}};
}

AgentStatus timeless(AgentStatus status) {
  status.quiet_for = {};
  if (status.partner == "") status.partner.reset();  // these jobs have no spare
  return status;
}

TEST(AgentState, ActsOnlyOnAHigherAttemptThatIncludesIt) {
  AgentState agent_state("me");
  EXPECT_EQ(agent_state.take(told(Kind::kRun, 2, "another")).state, State::kIdle);
  EXPECT_EQ(timeless(agent_state.take(told(Kind::kRun, 2))), (AgentStatus{State::kRunning, 2}));
  agent_state.set_failed(2, {.code = 1});
  for (const int attempt : {1, 2})
    EXPECT_EQ(agent_state.take(told(Kind::kRun, attempt)).state, State::kFailed);
  EXPECT_EQ(timeless(agent_state.take(told(Kind::kRun, 3))), (AgentStatus{State::kRunning, 3}));
}

TEST(AgentState, HaltsOnlyUpToTheGivenAttempt) {
  AgentState agent_state("me");
  agent_state.take(told(Kind::kRun, 2));
  EXPECT_EQ(agent_state.take(told(Kind::kHalt, 1)).state, State::kRunning);
  EXPECT_EQ(agent_state.take(told(Kind::kHalt, 2)).state, State::kIdle);
  EXPECT_EQ(agent_state.view().assignment, nullptr);
  EXPECT_EQ(agent_state.take(told(Kind::kRun, 2)).state, State::kIdle);
}

TEST(AgentState, DropsTheNewsOfAnEarlierAttempt) {
  AgentState agent_state("me");
  agent_state.take(told(Kind::kRun, 1));
  agent_state.take(told(Kind::kRun, 2));
  agent_state.set_progress(1, {.step = 5});
  agent_state.set_failed(1, {.code = 1});
  agent_state.set_succeeded(1);
  EXPECT_EQ(timeless(agent_state.view().status), (AgentStatus{State::kRunning, 2}));
}

TEST(AgentState, KeepsTheFirstFailureThatIsMostToBlame) {
  AgentState agent_state("me");
  agent_state.take(told(Kind::kRun, 1));
  agent_state.set_failed(1, {0, kExitPeerLost});
  agent_state.set_failed(1, {1, 3});
  agent_state.set_failed(1, {2, 4});
  EXPECT_EQ(agent_state.view().status.failure->rank, 1);
}

TEST(AgentState, NeverCountsAStoppedAttemptAsASuccess) {
  AgentState agent_state("me");
  agent_state.take(told(Kind::kRun, 1));
  agent_state.set_terminating();
  agent_state.set_succeeded(1);
  EXPECT_EQ(agent_state.view().status.state, State::kFailed);
  EXPECT_EQ(agent_state.take(told(Kind::kRun, 2)).attempt, 1);
}

TEST(AgentState, SavesOnlyTheGivenAttemptAndThenTakesTheNext) {
  AgentState agent_state("me");
  agent_state.take(told(Kind::kRun, 2));
  EXPECT_FALSE(agent_state.take(told(Kind::kSave, 1)).saving);
  EXPECT_TRUE(agent_state.take(told(Kind::kSave, 2)).saving);
  agent_state.set_succeeded(2);
  EXPECT_EQ(agent_state.view().status.state, State::kFailed);
  EXPECT_EQ(timeless(agent_state.take(told(Kind::kRun, 3))), (AgentStatus{State::kRunning, 3}));
}

/// The operator's call that starts attempt 2 on three nodes.
rpc::Inquiry started(std::optional<Seconds> halt_after) {
  return {Directive{Kind::kRun, 2, {{.pod_uid = "me"}, {}, {}}}, Endpoint(), halt_after};
}

TEST(AgentState, HaltsAUsersRanksOnceTheNextAgentHasLeftTheAttempt) {
  const struct {
    const char* name;
    AgentStatus next;
    State state;
    bool expects_next;
  } cases[] = {
      {"it runs", {State::kRunning, 2}, State::kRunning, true},
      {"it has yet to start", {State::kIdle, 1}, State::kRunning, false},
      {"it has finished", {State::kSucceeded, 2}, State::kRunning, false},
      {"it is drained", {State::kRunning, 2, true}, State::kRunning, false},
      {"it was halted", {State::kIdle, 2}, State::kIdle, false},
      {"it runs a later attempt", {State::kRunning, 3}, State::kIdle, false},
  };
  for (const auto& each : cases) {
    for (const bool is_users : {true, false}) {
      AgentState agent_state("me");
      agent_state.take(started(is_users ? std::optional(Seconds(5)) : std::nullopt));
      agent_state.note_next(2, each.next);
      EXPECT_EQ(agent_state.view().status.state, is_users ? each.state : State::kRunning) << each.name;
      EXPECT_EQ(agent_state.view().isolation.expects_next, each.expects_next) << each.name;
    }
  }
}

TEST(AgentState, RemembersWhoHasFinishedAfterIt) {
  AgentState agent_state("me");
  agent_state.take(started(Seconds(5)));
  for (const auto& [further, known] : {std::pair{0, 1}, {1, 2}, {2, 2}}) {
    agent_state.note_next(2,
                          AgentStatus{.state = State::kSucceeded, .attempt = 2, .finished_after = further});
    agent_state.note_next(2, std::nullopt);
    EXPECT_EQ(agent_state.view().status.finished_after, known);
  }
}

TEST(Isolation, HaltsOnlyAfterTheTimeoutAndTwoVainSearches) {
  const Seconds timeout(5);
  const AgentStatus running{State::kRunning};
  const struct {
    const char* name;
    Isolation isolation;
    AgentStatus status;
    FencingAction course;
  } cases[] = {
      {"just confirmed", {timeout, Seconds(2)}, running, FencingAction::kContinue},
      {"not for a while", {timeout, Seconds(3), 2}, running, FencingAction::kProbe},
      {"cut off", {timeout, timeout, 2}, running, FencingAction::kHalt},
      {"one packet is lost", {timeout, timeout, 1}, running, FencingAction::kProbe},
      {"this process was paused", {timeout, Seconds(99)}, running, FencingAction::kProbe},
      {"the next agent is only slow",
       {timeout, timeout, 2},
       {.state = State::kRunning, .hears_next = true},
       FencingAction::kProbe},
      {"a long timeout", {Seconds(600), Seconds(599), 99}, running, FencingAction::kProbe},
      {"the built-in trainer", {std::nullopt, Seconds(99), 9}, running, FencingAction::kContinue},
      {"it has finished", {timeout, Seconds(99), 9}, {State::kSucceeded}, FencingAction::kContinue},
  };
  for (const auto& each : cases)
    EXPECT_EQ(choose_fencing_action(each.isolation, each.status), each.course) << each.name;
}

TEST(Isolation, CountsOnNoPeerDuringASave) {
  EXPECT_FALSE(is_on_its_own({.expects_next = true}, {}));
  EXPECT_TRUE(is_on_its_own({.expects_next = true}, {.saving = true}));
  EXPECT_TRUE(is_on_its_own({.expects_next = true}, {.terminating = true}));
}

}  // namespace
}  // namespace deepscale::agent
