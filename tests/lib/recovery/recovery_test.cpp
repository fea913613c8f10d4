#include <gmock/gmock.h>

#include "lib/recovery/policy.h"
#include "lib/recovery/straggler.h"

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
  Sketch quiet(double seconds) { return member.contact.status->quiet_for = Seconds(seconds), *this; }
  Sketch stuck() { return member.contact.status->stuck = "rank 1 is stopped by a signal", *this; }
  Sketch unkillable() { return member.contact.status->unkillable = true, *this; }
  Sketch replicated() {
    return member.contact.status->progress = {.step = 1, .copy = {.is_replicated = true}}, *this;
  }
  Sketch uncalled() { return member.contact = {}, *this; }
  Sketch recorded_as_finished() { return member.is_known_finished = true, uncalled(); }
  Sketch saw_finish(int count) { return member.contact.status->finished_after = count, *this; }
  Sketch misses(const std::string& node, double seconds) {
    return member.contact.status->unheard[node] = Seconds(seconds), *this;
  }
};

Sketch running() { return Sketch(State::kRunning); }
Sketch succeeded() { return Sketch(State::kSucceeded); }
Sketch failed(int code, double ago = 0.5, int attempt = kAttempt) {
  Sketch sketch(State::kFailed, attempt);
  sketch.member.contact.status->failure = {7, code, code == 137 ? 9 : 0, "last words"};
  sketch.member.contact.since_state_changed = Seconds(ago);
  return sketch;
}

std::vector<Member> members_of(const std::vector<Sketch>& sketches) {
  std::vector<Member> members;
  for (const Sketch& sketch : sketches) {
    members.push_back(sketch.member);
    members.back().pod_uid = members.back().node =
        std::string(1, static_cast<char>('a' + members.size() - 1));
  }
  return members;
}

Verdict judge(const std::vector<Sketch>& sketches, const Circumstances& circumstances = {}) {
  return judge_attempt(kAttempt, members_of(sketches),
                       {.max_restarts = 2, .hang_timeout = Seconds(60), .fatal_exit_codes = {42, 143}},
                       circumstances);
}

std::string summary(const Verdict& verdict) {
  if (verdict.needs_fresh_answers) return "ask all";
  if (verdict.kind == Kind::kSave) return "save";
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
      {"that may come of a lost peer", {failed(42, 3), running().silent(3)}, "continue"},
      {"and did", {failed(42, 6), running().silent(5)}, "NodeLost b[1]"},
      {"a node computes wrongly", {failed(kExitPeerLost), failed(kExitMiscomputed)}, "BadNode b[1]"},
      {"none stands out", {failed(kExitUnrepeatable), failed(kExitUnrepeatable)}, "RankFailed []"},
      {"a short silence", {running(), running().silent(4)}, "continue"},
      {"is enough where it costs no steps", {running().replicated(), running().silent(2)}, "NodeLost b[1]"},
      {"a long silence", {running(), running().silent(5)}, "NodeLost b[1]"},
      {"a failure waits for the silent node", {failed(1, 3), running().silent(3)}, "continue"},
      {"and is then put down to it", {failed(1, 6), running().silent(5)}, "NodeLost b[1]"},
      {"two nodes at once", {running().silent(6), running(), running().silent(5)}, "NodeLost a[0,2]"},
      {"the last step came late", {running().stepped(4), running().silent(5)}, "continue"},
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
      {"an evicted pod is saving", {running(), running().is(Presence::kLeaving)}, "save"},
      {"it has saved", {failed(143), running().is(Presence::kEvicted)}, "Evicted b[1]"},
      {"its agent says so first", {failed(143), failed(143).terminating()}, "Evicted b[1]"},
      {"it died while leaving", {running(), running().is(Presence::kLeaving).silent(5)}, "Evicted b[1]"},
      {"one rank prints", {running().quiet(99), running().quiet(59)}, "continue"},
      {"none does", {running().quiet(61), running().quiet(60)}, "Hang []"},
      {"the stuck rank shows", {running().quiet(61), running().quiet(61).stuck()}, "Hang b[]"},
      {"one hangs after the others are done", {succeeded().quiet(70), running().quiet(61)}, "Hang []"},
      {"it may have printed since it was asked",
       {running().quiet(61), running().quiet(1).asked(60)},
       "ask all"},
      {"the quiet was another attempt's",
       {running().quiet(99), Sketch(State::kIdle, 1).quiet(99)},
       "continue"},
      {"a rank outlives SIGKILL", {running(), running().unkillable()}, "BadNode b[1]"},
      {"one node is cut off from the rest",
       {running().misses("b", 5), running().misses("c", 3), running()},
       "NodeLost b[1]"},
      {"not for long", {running().misses("b", 4), running()}, "ask all"},
      {"a pair counts once",
       {running().misses("b", 9).misses("c", 9), running().misses("a", 9), running()},
       "NodeLost a[0]"},
      {"steps advance all the same", {running().misses("b", 9).stepped(1), running()}, "continue"},
      {"it may simply be down", {running().misses("b", 5), running().asked(6)}, "continue"},
      {"an agent was cut off, and halted", {failed(1), Sketch(State::kIdle)}, "NodeLost []"},
      {"one has yet to start", {running(), Sketch(State::kIdle, 1)}, "continue"},
  };
  for (const auto& each : cases) EXPECT_EQ(summary(judge(each.members)), each.verdict) << each.name;
}

TEST(Policy, LetsWhatHasFinishedStayFinished) {
  const Sketch gone = running().recorded_as_finished().is(Presence::kGone);
  const struct {
    const char* name;
    std::vector<Sketch> members;
    const char* verdict;
  } cases[] = {
      {"its node is silent", {running(), succeeded().silent(60).not_ready()}, "continue"},
      {"its pod is gone", {running(), succeeded().is(Presence::kGone)}, "continue"},
      {"its pod is drained", {running(), succeeded().terminating().is(Presence::kLeaving)}, "continue"},
      {"its agent died", {running(), succeeded().is(Presence::kDied)}, "continue"},
      {"it is cut off", {running().misses("b", 9), succeeded()}, "continue"},
      {"only the record is left", {running(), gone}, "continue"},
      {"the last one ends", {succeeded(), gone}, "succeed"},
      {"the last one fails", {failed(1), gone}, "RankFailed a[1]"},
      {"the last one hangs", {running().quiet(60), gone}, "Hang [1]"},
      {"the last one is drained", {running().is(Presence::kLeaving), gone}, "save"},
      {"a new operator asks first",
       {running().uncalled(), running().uncalled().is(Presence::kGone)},
       "continue"},
      {"also on a drain", {running(), running().uncalled().is(Presence::kLeaving)}, "continue"},
  };
  for (const auto& each : cases) EXPECT_EQ(summary(judge(each.members)), each.verdict) << each.name;
}

TEST(Policy, TakesAnAgentsWordThatThoseAfterItHaveFinished) {
  const Sketch unknown = running().uncalled();
  const std::pair<std::vector<Sketch>, std::vector<int>> cases[] = {
      {{running(), succeeded(), unknown}, {1}},
      {{running().saw_finish(2), unknown, unknown, unknown}, {1, 2}},
      {{unknown, unknown, running().saw_finish(2), unknown}, {0, 3}},
      {{Sketch(State::kRunning, 1).saw_finish(1), unknown}, {}},
  };
  for (const auto& [sketches, finished] : cases)
    EXPECT_EQ(finished_members(kAttempt, members_of(sketches)), finished);
}

TEST(Policy, WaitsForASave) {
  const Verdict resize{Kind::kSave, "growing", Cause::kResized};
  const struct {
    const char* name;
    Circumstances circumstances;
    std::vector<Sketch> members;
    const char* verdict;
  } cases[] = {
      {"it is under way", {.saving_for = resize}, {running(), running()}, "save"},
      {"it is done", {.saving_for = resize}, {failed(143), running()}, "Resized []"},
      {"it takes too long",
       {.saving_for = resize, .save_is_overdue = true},
       {running(), running()},
       "Resized []"},
      {"it hangs", {.saving_for = resize}, {running().quiet(60), running().quiet(60)}, "Resized []"},
      {"a node goes meanwhile", {.saving_for = resize}, {running(), running().silent(5)}, "NodeLost b[1]"},
      {"the job ended first", {.saving_for = resize}, {succeeded(), succeeded()}, "succeed"},
      {"a program's rank 0 saves on",
       {.ranks_save_together = false},
       {running(), failed(143).is(Presence::kEvicted)},
       "save"},
      {"and is done",
       {.ranks_save_together = false},
       {failed(143), failed(143).is(Presence::kEvicted)},
       "Evicted b[1]"},
      {"or waits for a node that went",
       {.ranks_save_together = false},
       {running(), running().is(Presence::kLeaving).silent(5)},
       "Evicted b[1]"},
  };
  for (const auto& each : cases)
    EXPECT_EQ(summary(judge(each.members, each.circumstances)), each.verdict) << each.name;
}

TEST(Policy, TakesASparesAnswerAsProofThatItIsNotCutOff) {
  EXPECT_EQ(summary(judge({running().silent(5)}, {.reaches_a_spare = true})), "NodeLost a[0]");
}

TEST(Policy, ChargesOnlyTheProgramsFaultsAgainstTheLimit) {
  EXPECT_TRUE(judge({running().quiet(60)}).counts_against_limit());
  EXPECT_TRUE(judge({running().unkillable()}).counts_against_limit());
  EXPECT_EQ(judge({running().quiet(60).stuck()}, {2}).message,
            "gave up after 2 restarts (recovery.maxRestarts): no rank made a step or printed for 60s "
            "(recovery.hangTimeout): on a, rank 1 is stopped by a signal");
  EXPECT_TRUE(judge({failed(137)}, {1}).counts_against_limit());
  const Verdict last = judge({failed(137)}, {2});
  EXPECT_EQ(last.kind, Kind::kFail);
  EXPECT_EQ(last.message,
            "gave up after 2 restarts (recovery.maxRestarts): rank 7 on a was killed by signal 9, perhaps "
            "for lack of memory");
  const Verdict lost = judge({running(), running().silent(5)}, {2});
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

TEST(Straggler, MustBeSlowerThanItsStageForTwentyStepsAndAMinute) {
  const struct {
    const char* name;
    Layout layout;
    int slots;
    std::vector<double> computing;
    int steps;
    double step_seconds;
    int slow_node;
  } cases[] = {
      {"one of three", {3}, 1, {1, 1.5, 1}, 20, 3, 1},
      {"one of two", {2}, 1, {2, 1}, 20, 3, 0},
      {"not by enough", {3}, 1, {1, 1.4, 1}, 100, 3, -1},
      {"too few steps", {3}, 1, {1, 2, 1}, 19, 30, -1},
      {"too short a time", {3}, 1, {1, 2, 1}, 590, 0.1, -1},
      {"one fast node blames nobody", {3}, 1, {1, 2, 2}, 100, 3, -1},
      {"one of its GPUs", {4}, 2, {1, 1, 1, 2}, 20, 3, 1},
      {"the last stage has more to do", {.data = 2, .pipeline = 2}, 1, {1, 1, 2, 2}, 100, 3, -1},
      {"within that stage", {.data = 2, .pipeline = 2}, 1, {1, 1, 3, 2}, 100, 3, 2},
      {"nothing to compare with", {.pipeline = 2}, 1, {1, 9}, 100, 3, -1},
  };
  for (const auto& each : cases) {
    StragglerWatch watch(each.layout, each.slots);
    const auto slow_node_after = [&](int steps, const std::vector<double>& computing, double seconds) {
      int node = -1;
      for (int step = 0; step < steps; ++step) {
        if (watch.add_step(Seconds(seconds))) node = watch.judge(computing);
      }
      return node;
    };
    EXPECT_EQ(slow_node_after(each.steps, each.computing, each.step_seconds), each.slow_node) << each.name;
    EXPECT_EQ(slow_node_after(100, std::vector(each.computing.size(), 1.0), 1), -1)
        << each.name << ", once it has caught up";
  }
}

}  // namespace
}  // namespace deepscale
