#include "agent/board.h"

#include <gmock/gmock.h>

namespace deepscale::agent {
namespace {

using Kind = Directive::Kind;
using State = AgentStatus::State;

link::Inquiry told(Kind kind, int attempt, const std::string& pod = "me") {
  return {Directive{kind, attempt, {{.pod_uid = pod}}}};
}

AgentStatus timeless(AgentStatus status) {
  status.quiet_for = {};
  return status;
}

TEST(Board, ActsOnlyOnAHigherAttemptThatIncludesIt) {
  Board board("me");
  EXPECT_EQ(board.take(told(Kind::kRun, 2, "another")).state, State::kIdle);
  EXPECT_EQ(timeless(board.take(told(Kind::kRun, 2))), (AgentStatus{State::kRunning, 2}));
  board.set_failed(2, {.code = 1});
  for (const int attempt : {1, 2}) EXPECT_EQ(board.take(told(Kind::kRun, attempt)).state, State::kFailed);
  EXPECT_EQ(timeless(board.take(told(Kind::kRun, 3))), (AgentStatus{State::kRunning, 3}));
}

TEST(Board, HaltsOnlyUpToTheGivenAttempt) {
  Board board("me");
  board.take(told(Kind::kRun, 2));
  EXPECT_EQ(board.take(told(Kind::kHalt, 1)).state, State::kRunning);
  EXPECT_EQ(board.take(told(Kind::kHalt, 2)).state, State::kIdle);
  EXPECT_EQ(board.view().assignment, nullptr);
  EXPECT_EQ(board.take(told(Kind::kRun, 2)).state, State::kIdle);
}

TEST(Board, DropsTheNewsOfAnEarlierAttempt) {
  Board board("me");
  board.take(told(Kind::kRun, 1));
  board.take(told(Kind::kRun, 2));
  board.set_progress(1, {.step = 5});
  board.set_failed(1, {.code = 1});
  board.set_succeeded(1);
  EXPECT_EQ(timeless(board.view().status), (AgentStatus{State::kRunning, 2}));
}

TEST(Board, KeepsTheFirstFailureThatIsMostToBlame) {
  Board board("me");
  board.take(told(Kind::kRun, 1));
  board.set_failed(1, {0, kExitPeerLost});
  board.set_failed(1, {1, 3});
  board.set_failed(1, {2, 4});
  EXPECT_EQ(board.view().status.failure->rank, 1);
}

TEST(Board, NeverCountsAStoppedAttemptAsASuccess) {
  Board board("me");
  board.take(told(Kind::kRun, 1));
  board.set_terminating();
  board.set_succeeded(1);
  EXPECT_EQ(board.view().status.state, State::kFailed);
  EXPECT_EQ(board.take(told(Kind::kRun, 2)).attempt, 1);
}

TEST(Board, SavesOnlyTheGivenAttemptAndThenTakesTheNext) {
  Board board("me");
  board.take(told(Kind::kRun, 2));
  EXPECT_FALSE(board.take(told(Kind::kSave, 1)).saving);
  EXPECT_TRUE(board.take(told(Kind::kSave, 2)).saving);
  board.set_succeeded(2);
  EXPECT_EQ(board.view().status.state, State::kFailed);
  EXPECT_EQ(timeless(board.take(told(Kind::kRun, 3))), (AgentStatus{State::kRunning, 3}));
}

/// The operator's call that starts attempt 2 on three nodes.
link::Inquiry started(std::optional<Seconds> halt_after) {
  return {Directive{Kind::kRun, 2, {{.pod_uid = "me"}, {}, {}}}, Endpoint(), halt_after};
}

TEST(Board, HaltsAUsersRanksOnceTheNextAgentHasLeftTheAttempt) {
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
      Board board("me");
      board.take(started(is_users ? std::optional(Seconds(5)) : std::nullopt));
      board.note_next(2, each.next);
      EXPECT_EQ(board.view().status.state, is_users ? each.state : State::kRunning) << each.name;
      EXPECT_EQ(board.view().isolation.expects_next, each.expects_next) << each.name;
    }
  }
}

TEST(Board, RemembersWhoHasFinishedAfterIt) {
  Board board("me");
  board.take(started(Seconds(5)));
  for (const auto& [further, known] : {std::pair{0, 1}, {1, 2}, {2, 2}}) {
    board.note_next(2, AgentStatus{.state = State::kSucceeded, .attempt = 2, .finished_after = further});
    board.note_next(2, std::nullopt);
    EXPECT_EQ(board.view().status.finished_after, known);
  }
}

TEST(Isolation, HaltsOnlyAfterTheTimeoutAndTwoVainSearches) {
  const Seconds timeout(5);
  const AgentStatus running{State::kRunning};
  const struct {
    const char* name;
    Isolation isolation;
    AgentStatus status;
    Course course;
  } cases[] = {
      {"just confirmed", {timeout, Seconds(2)}, running, Course::kGoOn},
      {"not for a while", {timeout, Seconds(3), 2}, running, Course::kSearch},
      {"cut off", {timeout, timeout, 2}, running, Course::kHalt},
      {"one packet is lost", {timeout, timeout, 1}, running, Course::kSearch},
      {"this process was paused", {timeout, Seconds(99)}, running, Course::kSearch},
      {"the next agent is only slow",
       {timeout, timeout, 2},
       {.state = State::kRunning, .hears_next = true},
       Course::kSearch},
      {"a long timeout", {Seconds(600), Seconds(599), 99}, running, Course::kSearch},
      {"the built-in trainer", {std::nullopt, Seconds(99), 9}, running, Course::kGoOn},
      {"it has finished", {timeout, Seconds(99), 9}, {State::kSucceeded}, Course::kGoOn},
  };
  for (const auto& each : cases)
    EXPECT_EQ(choose_course(each.isolation, each.status), each.course) << each.name;
}

TEST(Isolation, CountsOnNoPeerDuringASave) {
  EXPECT_FALSE(is_on_its_own({.expects_next = true}, {}));
  EXPECT_TRUE(is_on_its_own({.expects_next = true}, {.saving = true}));
  EXPECT_TRUE(is_on_its_own({.expects_next = true}, {.terminating = true}));
}

}  // namespace
}  // namespace deepscale::agent
