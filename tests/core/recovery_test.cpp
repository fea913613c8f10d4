#include <gmock/gmock.h>

#include "core/recovery/policy.h"

namespace deepscale {
namespace {

using Kind = Verdict::Kind;
using Presence = Member::Presence;
using State = AgentStatus::State;
constexpr int kAttempt = 2;

/// A member of attempt 2, described by chaining.
struct Sketch {
  Member member;

  explicit Sketch(State state, int attempt = kAttempt) { member.contact.status = {state, attempt}; }
  Sketch asked(double ago) { return member.contact.since_asked = Seconds(ago), *this; }
  Sketch silent(double seconds) { return member.contact.silent_for = Seconds(seconds), asked(seconds + 1); }
  Sketch stepped(double ago) { return member.contact.since_step = Seconds(ago), *this; }
  Sketch is(Presence presence) { return member.presence = presence, *this; }
  Sketch hears_next() { return member.contact.status->hears_next = true, *this; }
  Sketch not_ready() { return member.node_ready = false, *this; }
  Sketch terminating() { return member.contact.status->terminating = true, *this; }
};

Sketch running() { return Sketch(State::kRunning); }
Sketch succeeded() { return Sketch(State::kSucceeded); }
Sketch failed(int code, double ago = 0.5, int attempt = kAttempt) {
  Sketch sketch(State::kFailed, attempt);
  sketch.member.contact.status->failure = {7, code, code == 137 ? 9 : 0, "last words"};
  sketch.member.contact.since_state_changed = Seconds(ago);
  return sketch;
}

Verdict judge(const std::vector<Sketch>& sketches, int64_t restarts = 0) {
  std::vector<Member> members;
  for (const Sketch& sketch : sketches) {
    members.push_back(sketch.member);
    members.back().node = std::string(1, static_cast<char>('a' + members.size() - 1));
  }
  return judge_attempt(kAttempt, members, {.max_restarts = 2, .fatal_exit_codes = {42, 143}}, restarts);
}

std::string summary(const Verdict& verdict) {
  if (verdict.kind == Kind::kContinue) return verdict.message.empty() ? "continue" : "continue, and say so";
  if (verdict.kind != Kind::kRestart) return verdict.kind == Kind::kFail ? "fail" : "succeed";
  return std::string(cause_name(verdict.cause)) + " " + verdict.node + to_text(verdict.replace);
}

TEST(Policy, JudgesAnAttempt) {
  const struct {
    const char* name;
    std::vector<Sketch> members;
    const char* verdict;
  } cases[] = {
      {"all is well", {running(), running()}, "continue"},
      {"one is still writing", {succeeded(), running()}, "continue"},
      {"all are done", {succeeded(), succeeded()}, "succeed"},
      {"an earlier attempt's success", {Sketch(State::kSucceeded, 1), succeeded()}, "continue"},
      {"an earlier attempt's failure", {failed(1, 9, 1), running()}, "continue"},
      {"a rank is killed", {failed(137), running()}, "RankFailed a[]"},
      {"the first to fail is named", {failed(1, 0.2), failed(1, 0.4)}, "RankFailed b[]"},
      {"a broken collective is not to blame", {failed(kExitPeerLost, 0.9), failed(1, 0.1)}, "RankFailed b[]"},
      {"the culprit may yet be heard of", {failed(kExitPeerLost), running()}, "continue"},
      {"there is no culprit", {failed(kExitPeerLost, 3), running()}, "RankFailed []"},
      {"the other has not been asked since", {failed(1), running().asked(1)}, "continue"},
      {"a retry cannot mend it", {failed(kExitPeerLost), failed(kExitFatal), running().silent(1)}, "fail"},
      {"a fatal code of the job's", {failed(42), running()}, "fail"},
      {"a short silence", {running(), running().silent(4)}, "continue"},
      {"a long silence", {running(), running().silent(5)}, "NodeLost b[1]"},
      {"a failure waits for the silent node", {failed(1, 3), running().silent(3)}, "continue"},
      {"and is then put down to it", {failed(1, 6), running().silent(5)}, "NodeLost b[1]"},
      {"two nodes at once", {running().silent(6), running(), running().silent(5)}, "NodeLost a[0,2]"},
      {"silence while steps advance", {running().stepped(1), running().silent(9)}, "continue, and say so"},
      {"a long step, and the neighbour hears it",
       {running().silent(9), running().hears_next()},
       "continue, and say so"},
      {"that neighbour is lost too",
       {running().silent(9), running(), running().hears_next().silent(9)},
       "NodeLost a[0,2]"},
      {"nobody answers on ready nodes", {running().silent(9), running().silent(9)}, "continue, and say so"},
      {"the only node is not ready", {running().silent(9).not_ready()}, "NodeLost a[0]"},
      {"only the kubelet is down", {running(), running().not_ready()}, "continue"},
      {"a pod is gone", {running(), running().is(Presence::kGone)}, "NodeLost b[1]"},
      {"the agent died", {failed(kExitPeerLost), running().is(Presence::kDied)}, "RankFailed b[1]"},
      {"an evicted pod is saving", {running(), running().is(Presence::kLeaving)}, "continue, and say so"},
      {"it has saved", {failed(143), running().is(Presence::kEvicted)}, "Evicted b[1]"},
      {"its agent says so first", {failed(143), failed(143).terminating()}, "Evicted b[1]"},
      {"it died while leaving", {running(), running().is(Presence::kLeaving).silent(5)}, "Evicted b[1]"},
  };
  for (const auto& each : cases) EXPECT_EQ(summary(judge(each.members)), each.verdict) << each.name;
}

TEST(Policy, ChargesOnlyFailedRanksAgainstTheLimit) {
  EXPECT_TRUE(judge({failed(137)}, 1).counts_against_limit());
  const Verdict last = judge({failed(137)}, 2);
  EXPECT_EQ(last.kind, Kind::kFail);
  EXPECT_EQ(last.message,
            "gave up after 2 restarts (recovery.maxRestarts): rank 7 on a was killed by signal 9, perhaps "
            "for lack of memory");
  const Verdict lost = judge({running(), running().silent(5)}, 2);
  EXPECT_EQ(lost.kind, Kind::kRestart);
  EXPECT_FALSE(lost.counts_against_limit());
}

TEST(Policy, BacksOffUntilThereIsProgress) {
  const std::pair<std::vector<int64_t>, double> cases[] = {{{}, 0},
                                                           {{0}, 0},
                                                           {{0, 0}, 1},
                                                           {{0, 0, 0}, 2},
                                                           {{50, 30, 40, 50}, 4},
                                                           {{0, 0, 10}, 0},
                                                           {std::vector<int64_t>(10), 60}};
  for (const auto& [steps, delay] : cases) EXPECT_EQ(restart_delay(steps), Seconds(delay)) << to_text(steps);
}

}  // namespace
}  // namespace deepscale
