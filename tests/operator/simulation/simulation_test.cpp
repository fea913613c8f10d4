// Random histories of up to three jobs on one cluster. SIMULATION_SEED=N replays one and prints it.
// SIMULATION_HISTORIES=N sets how many each of the two shares runs, divided among the stories.

#include <gmock/gmock.h>

#include "lib/base/format.h"
#include "tests/operator/simulation/operator.h"

namespace deepscale::op::simulated {
namespace {

using Trouble = Machine::Trouble;

enum class Fault {
  kRankKilled,
  kRankFrozen,
  kAgentKilled,
  kPowerLoss,
  kUnplugged,
  kPartition,
  kDrain,
  kSlowNode,
  kPodDropped,
  kRejection,
  kEdit,
  kSuspension
};
constexpr int kFaults = static_cast<int>(Fault::kSuspension) + 1;
constexpr int kStories = 4;

int64_t setting(const char* name, int64_t fallback) {
  const char* value = std::getenv(name);
  return value == nullptr ? fallback : std::stoll(value);
}

class History {
 public:
  explicit History(uint64_t seed) : dice(seed) {
    op.adversity = {dice.below(3) * 25, dice.below(3) * 15, std::array{0, 5, 30, 100}.at(dice.below(4))};
    op.followed_job = job.name;
    op.log = formatted("seed {}: {}\n", seed, to_text(job.object["spec"]));
    cluster.is_booking_exact =
        op.adversity.failed_write == 0 && job.spec.placement.mode == PlacementSpec::Mode::kPin;
    cluster.add_nodes(6);
  }

  /// Adds that many other jobs, of `nodes` each. The second is in another namespace.
  void add_neighbours(int count, int nodes) {
    for (int index = 0; index < count; ++index) {
      Json spec = common_spec();
      spec["nodes"] = nodes;
      cluster.add_job(index == 0 ? "ns" : "other", formatted("neighbour{}", index), spec);
    }
  }

  /// Up to two, with just the nodes that they need.
  void add_neighbours_that_fit() {
    const int count = dice.below(3);
    add_neighbours(count, 2);
    cluster.add_nodes(2 * count);
  }

  const JobStatus& status() const { return job.status; }

  void pass(int seconds) {
    for (int second = 0; second < seconds; ++second) {
      cluster.tick();
      op.tick();
    }
  }

  bool await(const std::function<bool()>& condition) {
    for (int second = 0; second < 600 && !condition(); ++second) pass(1);
    return condition();
  }

  /// Until the condition holds of every job.
  bool await_all(const std::function<bool(const Job&)>& condition) {
    return await([&] {
      return std::ranges::all_of(cluster.trainings,
                                 [&](const auto& each) { return condition(each.second.job); });
    });
  }

  /// The ranks of the latest attempt.
  std::vector<Process*> ranks(const Job& of) {
    std::vector<Process*> all;
    for (auto& [uid, process] : cluster.processes) {
      if (process.pod.job_uid == of.uid && process.is_training() &&
          process.agent.attempt == of.status.attempt && !process.pod.is_gone)
        all.push_back(&process);
    }
    return all;
  }

  /// Until every job makes steps at its full size.
  bool await_training() {
    return await_all([&](const Job& each) {
      const auto steps = [](const Process* rank) { return rank->agent.quiet_for == Seconds::zero(); };
      return each.status.phase == Phase::kRunning && !each.status.stopping &&
             std::ssize(ranks(each)) == each.spec.nodes && std::ranges::all_of(ranks(each), steps);
    });
  }

  /// Gives every job ten more steps to make, and expects it to make them.
  void finish_all() {
    for (auto& [name, each] : cluster.trainings) each.last_step = each.checkpoint + 10;
    ASSERT_TRUE(await_all([](const Job& each) { return each.status.is_finished(); }));
    for (const auto& [name, each] : cluster.trainings) {
      EXPECT_EQ(each.job.status.phase, Phase::kSucceeded) << name;
      EXPECT_EQ(each.checkpoint, each.last_step) << name;
    }
  }

  /// The sum over the jobs.
  template <typename Count>
  int64_t total(Count JobStatus::* count) const {
    int64_t sum = 0;
    for (const auto& [name, each] : cluster.trainings) sum += each.job.status.*count;
    return sum;
  }

  void strike(Fault fault, Process& victim) {
    op.note(formatted("FAULT {} on {} ({})", static_cast<int>(fault), victim.pod.name, victim.pod.node));
    Job& victims = cluster.training_of(victim).job;
    Machine& machine = cluster.machines.at(victim.pod.node);
    static const std::map<Fault, Trouble> kTroubles = {
        {Fault::kPowerLoss, Trouble::kOff},          {Fault::kUnplugged, Trouble::kUnplugged},
        {Fault::kPartition, Trouble::kCutFromPeers}, {Fault::kDrain, Trouble::kCordoned},
        {Fault::kSlowNode, Trouble::kSlow},          {Fault::kRejection, Trouble::kRejectsPods}};
    if (machine.trouble != Trouble::kNone) return;
    if (kTroubles.contains(fault)) cluster.set_trouble(machine, kTroubles.at(fault));
    if (fault == Fault::kRankKilled) cluster.end_rank(victim, 137);
    if (fault == Fault::kRankFrozen) victim.is_frozen = true;
    if (fault == Fault::kAgentKilled && victim.has_agent) cluster.end_agent(victim);
    if (fault == Fault::kPodDropped || fault == Fault::kRejection) cluster.drop_pod(victim);
    if (fault == Fault::kEdit)
      cluster.edit(job, {{"nodes", 2 + dice.below(3)}, {"spareNodes", dice.below(2)}});
    if (fault == Fault::kSuspension) cluster.edit(victims, {{"suspend", !victims.spec.suspend}});
    // A power loss that is over before anyone notices looks like the agent's own death.
    chargeable += fault <= Fault::kPowerLoss ? 1 : 0;
  }

  void heal(int percent) {
    for (auto& [name, machine] : cluster.machines) {
      if (machine.trouble == Trouble::kNone || !dice.chance(percent)) continue;
      op.note("HEAL " + name);
      cluster.set_trouble(machine, Trouble::kNone);
    }
  }

  Dice dice;
  Cluster cluster{dice};
  Training& training = cluster.add_job("ns", "job", random_spec());  ///< The one that the story is about.
  Job& job = training.job;
  Operator op{cluster, dice};
  int64_t chargeable = 0;  ///< Faults so far that may count against maxRestarts.

 private:
  static Json common_spec() {
    Json spec = {{"recovery", {{"maxRestarts", 1000}, {"hangTimeout", "90s"}}}};
    spec["template"]["spec"]["terminationGracePeriodSeconds"] = 60;
    return spec;
  }

  Json random_spec() {
    Json spec = common_spec();
    spec.update({{"nodes", 2 + dice.below(3)}, {"spareNodes", dice.below(2)}});
    if (dice.chance(50)) spec["minNodes"] = 1 + dice.below(2);
    if (dice.chance(25)) spec["placement"]["mode"] = "Order";
    return spec;
  }
};

class Simulation : public testing::TestWithParam<int> {
 protected:
  static void run(const std::function<void(History&)>& story) {
    const int64_t replayed = setting("SIMULATION_SEED", -1);
    const int64_t count = replayed >= 0
                              ? static_cast<int64_t>(GetParam() == 0)
                              : std::max<int64_t>(1, setting("SIMULATION_HISTORIES", 500) / kStories);
    for (int64_t index = 0; index < count && !HasFailure(); ++index) {
      const int64_t seed = replayed >= 0 ? replayed : GetParam() * count + index;
      History history(seed);
      story(history);
      EXPECT_THAT(history.cluster.violations, testing::IsEmpty());
      if (HasFailure() || replayed >= 0)
        std::cout << history.op.log << "Replay it with SIMULATION_SEED=" << seed << '\n';
    }
  }
};

TEST_P(Simulation, OneFaultCostsOneRestart) {
  run([](History& history) {
    history.add_neighbours_that_fit();
    for (int round = 0; round < 2; ++round) {
      ASSERT_TRUE(history.await_training());
      history.pass(history.dice.below(10));
      const JobStatus before = history.status();
      const int64_t attempts = history.total(&JobStatus::attempt);
      const auto fault = static_cast<Fault>(history.dice.below(static_cast<int>(Fault::kPodDropped) + 1));
      const std::vector<Process*> ranks = history.ranks(history.job);
      Process& victim = *ranks.at(history.dice.below(std::ssize(ranks)));
      const auto can_move = [&] {
        return history.job.spec.placement.mode == PlacementSpec::Mode::kPin && before.bans.empty();
      };
      if (fault == Fault::kSlowNode && !can_move()) continue;
      history.strike(fault, victim);
      ASSERT_TRUE(history.await([&] { return history.status().recovery_counts != before.recovery_counts; }));
      if (fault == Fault::kPartition)
        history.heal(100);  // or a successor, which shuns nothing, might go back there
      ASSERT_TRUE(history.await([&] { return history.status().attempt > before.attempt; }));
      ASSERT_TRUE(history.await_training());
      history.heal(100);
      history.pass(20);

      EXPECT_EQ(history.total(&JobStatus::attempt), attempts + 1);
      ASSERT_EQ(history.status().recoveries.size(), before.recoveries.size() + 1);
      const Recovery& recovery = history.status().recoveries.back();
      // With a stale view of the pods, an agent's death looks like a lost node, which costs nothing.
      const bool counts =
          fault < Fault::kAgentKilled || (fault == Fault::kAgentKilled && recovery.cause != "NodeLost");
      EXPECT_EQ(history.status().restarts, before.restarts + (counts ? 1 : 0));
      if (fault == Fault::kDrain || fault == Fault::kSlowNode) {
        EXPECT_EQ(recovery.lost_steps, 0);
      }
    }
  });
}

TEST_P(Simulation, TheJobFinishesOnceTheFaultsStopAndStaysFinished) {
  run([](History& history) {
    Cluster& cluster = history.cluster;
    const auto storm = [&](int seconds) {
      for (int second = 0; second < seconds; ++second) {
        history.pass(1);
        history.heal(3);
        if (cluster.processes.empty() || !history.dice.chance(12)) continue;
        Process& victim =
            std::next(cluster.processes.begin(), history.dice.below(std::ssize(cluster.processes)))->second;
        if (!victim.pod.node.empty() && !victim.pod.is_gone)
          history.strike(static_cast<Fault>(history.dice.below(kFaults)), victim);
      }
    };
    history.add_neighbours_that_fit();
    storm(100);
    history.heal(100);
    for (auto& [name, each] : cluster.trainings) cluster.edit(each.job, {{"suspend", false}});
    ASSERT_TRUE(history.await_training());
    EXPECT_LE(history.total(&JobStatus::restarts), history.chargeable);

    history.finish_all();
    storm(20);
    history.heal(100);
    EXPECT_TRUE(history.await([&] {
      return std::ranges::all_of(cluster.processes, [](const auto& each) { return each.second.pod.is_over; });
    }));
    EXPECT_EQ(history.status().phase, Phase::kSucceeded);
  });
}

TEST_P(Simulation, NodesThatHaveFinishedMayGoWhileRankZeroWorksOn) {
  run([](History& history) {
    Cluster& cluster = history.cluster;
    ASSERT_TRUE(history.await_training());
    const int attempt = history.status().attempt;
    history.op.adversity.stale = 0;  // an agent reports its success at once, if there is an operator
    history.training.has_epilogue = true;
    history.training.last_step = history.training.checkpoint + 10;
    ASSERT_TRUE(history.await([&] { return history.ranks(history.job).size() == 1; }));
    constexpr std::array kLosses = {Fault::kAgentKilled, Fault::kPowerLoss, Fault::kUnplugged, Fault::kDrain,
                                    Fault::kPodDropped};
    for (auto& [uid, process] : cluster.processes) {
      if (process.agent.state == AgentStatus::State::kSucceeded)
        history.strike(kLosses.at(history.dice.below(kLosses.size())), process);
    }
    history.pass(history.dice.below(80));
    ASSERT_THAT(history.ranks(history.job), testing::SizeIs(1));
    cluster.end_rank(*history.ranks(history.job).front(), 0);
    ASSERT_TRUE(history.await([&] { return history.status().is_finished(); }));
    EXPECT_EQ(history.status().phase, Phase::kSucceeded);
    EXPECT_EQ(history.status().attempt, attempt);
  });
}

TEST_P(Simulation, JobsThatDoNotAllFitTakeTurns) {
  run([](History& history) {
    history.add_neighbours(2, 3 + history.dice.below(2));
    history.finish_all();
  });
}

TEST(Seed, ReplaysItsHistory) {
  const auto log = [] {
    History history(7);
    history.add_neighbours(1, 1);
    history.await_training();
    history.strike(Fault::kPowerLoss, *history.ranks(history.job).at(0));
    history.pass(100);
    return history.op.log;
  };
  EXPECT_THAT(log(), testing::AllOf(testing::Eq(log()), testing::HasSubstr("job is Running 2")));
}

INSTANTIATE_TEST_SUITE_P(Share, Simulation, testing::Range(0, 2));

}  // namespace
}  // namespace deepscale::op::simulated
