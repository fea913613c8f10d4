// Random histories of one job. SIMULATION_SEED=N replays one and prints it; SIMULATION_HISTORIES=N sets how
// many each case runs.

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

int64_t setting(const char* name, int64_t fallback) {
  const char* value = std::getenv(name);
  return value == nullptr ? fallback : std::stoll(value);
}

class History {
 public:
  explicit History(uint64_t seed) : dice(seed), cluster(6, random_spec(), dice), op(cluster, dice) {
    op.adversity = {dice.below(3) * 25, dice.below(3) * 15, std::array{0, 5, 30, 100}.at(dice.below(4))};
    op.log = formatted("seed {}: {}\n", seed, to_text(cluster.job.object["spec"]));
  }

  const JobStatus& status() const { return cluster.job.status; }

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

  /// The ranks of the latest attempt.
  std::vector<Process*> ranks() {
    std::vector<Process*> all;
    for (auto& [uid, process] : cluster.processes) {
      if (process.is_training() && process.agent.attempt == status().attempt && !process.pod.is_gone)
        all.push_back(&process);
    }
    return all;
  }

  bool is_whole() {
    const JobSpec& spec = cluster.job.spec;
    const auto steps = [](const Process* rank) { return rank->agent.quiet_for == Seconds::zero(); };
    return status().phase == Phase::kRunning && !status().stopping && std::ssize(ranks()) == spec.nodes &&
           std::ranges::all_of(ranks(), steps);
  }

  void strike(Fault fault, Process& victim) {
    op.log += formatted("{:g} FAULT {} on {} ({})\n", cluster.now.time_since_epoch().count(),
                        static_cast<int>(fault), victim.pod.uid, victim.pod.node);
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
    if (fault == Fault::kEdit) cluster.edit({{"nodes", 2 + dice.below(3)}, {"spareNodes", dice.below(2)}});
    if (fault == Fault::kSuspension) cluster.edit({{"suspend", !cluster.job.spec.suspend}});
    // A power loss that is over before anyone notices looks like the agent's own death.
    chargeable += fault <= Fault::kPowerLoss ? 1 : 0;
  }

  void heal(int percent) {
    for (auto& [name, machine] : cluster.machines) {
      if (machine.trouble == Trouble::kNone || !dice.chance(percent)) continue;
      op.log += formatted("{:g} HEAL {}\n", cluster.now.time_since_epoch().count(), name);
      cluster.set_trouble(machine, Trouble::kNone);
    }
  }

  Dice dice;
  Cluster cluster;
  Operator op;
  int64_t chargeable = 0;  ///< Faults so far that may count against maxRestarts.

 private:
  std::string random_spec() {
    Json spec = {{"nodes", 2 + dice.below(3)},
                 {"spareNodes", dice.below(2)},
                 {"recovery", {{"maxRestarts", 1000}, {"hangTimeout", "90s"}}}};
    spec["template"]["spec"]["terminationGracePeriodSeconds"] = 60;
    if (dice.chance(50)) spec["minNodes"] = 1 + dice.below(2);
    if (dice.chance(25)) spec["placement"]["mode"] = "Order";
    return to_text(spec);
  }
};

class Simulation : public testing::TestWithParam<int> {
 protected:
  static void run(const std::function<void(History&)>& story) {
    const int64_t replayed = setting("SIMULATION_SEED", -1);
    const int64_t count =
        replayed >= 0 ? static_cast<int64_t>(GetParam() == 0) : setting("SIMULATION_HISTORIES", 500);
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
    for (int round = 0; round < 2; ++round) {
      ASSERT_TRUE(history.await([&] { return history.is_whole(); }));
      history.pass(history.dice.below(10));
      const JobStatus before = history.status();
      const auto fault = static_cast<Fault>(history.dice.below(static_cast<int>(Fault::kPodDropped) + 1));
      const std::vector<Process*> ranks = history.ranks();
      Process& victim = *ranks.at(history.dice.below(std::ssize(ranks)));
      const auto can_move = [&] {
        return history.cluster.job.spec.placement.mode == PlacementSpec::Mode::kPin && before.bans.empty();
      };
      if (fault == Fault::kSlowNode && !can_move()) continue;
      history.strike(fault, victim);
      ASSERT_TRUE(history.await([&] { return history.status().recovery_counts != before.recovery_counts; }));
      if (fault == Fault::kPartition)
        history.heal(100);  // or a successor, which shuns nothing, might go back there
      ASSERT_TRUE(
          history.await([&] { return history.status().attempt > before.attempt && history.is_whole(); }));
      history.heal(100);
      history.pass(20);

      EXPECT_EQ(history.status().attempt, before.attempt + 1);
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
    storm(100);
    history.heal(100);
    cluster.edit({{"suspend", false}});
    ASSERT_TRUE(history.await([&] { return history.is_whole(); }));
    EXPECT_LE(history.status().restarts, history.chargeable);

    cluster.last_step = cluster.checkpoint + 10;
    ASSERT_TRUE(history.await([&] { return history.status().is_finished(); }));
    storm(20);
    history.heal(100);
    EXPECT_TRUE(history.await([&] {
      return std::ranges::all_of(cluster.processes, [](const auto& each) { return each.second.pod.is_over; });
    }));
    EXPECT_EQ(history.status().phase, Phase::kSucceeded);
    EXPECT_EQ(cluster.checkpoint, cluster.last_step);
  });
}

TEST_P(Simulation, NodesThatHaveFinishedMayGoWhileRankZeroWorksOn) {
  run([](History& history) {
    Cluster& cluster = history.cluster;
    ASSERT_TRUE(history.await([&] { return history.is_whole(); }));
    const int attempt = history.status().attempt;
    history.op.adversity.stale = 0;  // an agent reports its success at once, if there is an operator
    cluster.has_epilogue = true;
    cluster.last_step = cluster.checkpoint + 10;
    ASSERT_TRUE(history.await([&] { return history.ranks().size() == 1; }));
    constexpr std::array kLosses = {Fault::kAgentKilled, Fault::kPowerLoss, Fault::kUnplugged, Fault::kDrain,
                                    Fault::kPodDropped};
    for (auto& [uid, process] : cluster.processes) {
      if (process.agent.state == AgentStatus::State::kSucceeded)
        history.strike(kLosses.at(history.dice.below(kLosses.size())), process);
    }
    history.pass(history.dice.below(80));
    ASSERT_THAT(history.ranks(), testing::SizeIs(1));
    cluster.end_rank(*history.ranks().front(), 0);
    ASSERT_TRUE(history.await([&] { return history.status().is_finished(); }));
    EXPECT_EQ(history.status().phase, Phase::kSucceeded);
    EXPECT_EQ(history.status().attempt, attempt);
  });
}

TEST(Seed, ReplaysItsHistory) {
  const auto log = [] {
    History history(7);
    history.await([&] { return history.is_whole(); });
    history.strike(Fault::kPowerLoss, *history.ranks().at(0));
    history.pass(100);
    return history.op.log;
  };
  EXPECT_THAT(log(), testing::AllOf(testing::Eq(log()), testing::HasSubstr("Running 2")));
}

INSTANTIATE_TEST_SUITE_P(Share, Simulation, testing::Range(0, 2));

}  // namespace
}  // namespace deepscale::op::simulated
