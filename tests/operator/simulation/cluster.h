#pragma once

#include <deque>
#include <random>

#include "operator/policy/reconcile.h"
#include "operator/state/cluster_state.h"

namespace deepscale::op::simulated {

/// The same numbers for a seed with every standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int below(int64_t bound) { return static_cast<int>(engine_() % bound); }
  bool chance(int percent) { return below(100) < percent; }
  template <typename Item>
  void shuffle(std::vector<Item>& items) {
    for (int64_t left = std::ssize(items); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::mt19937_64 engine_;
};

struct Machine {
  enum class Trouble { kNone, kOff, kUnplugged, kCutFromPeers, kCordoned, kSlow, kRejectsPods };
  Node node;
  Trouble trouble = Trouble::kNone;
  Time since;

  bool is_reachable() const { return trouble != Trouble::kOff && trouble != Trouble::kUnplugged; }
};

/// A pod as it really is, with its agent and its one rank.
struct Process {
  Pod pod;
  bool has_agent = false;
  AgentStatus agent;
  std::vector<Endpoint> hosts;
  bool is_frozen = false;    ///< Its rank, that is.
  bool works_alone = false;  ///< Its rank has made the last step, and needs no peer for what is left.

  bool is_training() const { return has_agent && agent.state == AgentStatus::State::kRunning; }
};

/// The API server, the scheduler, the kubelets, the agents and the ranks of one job, a second at a time.
class Cluster {
 public:
  using Change = std::function<void(ClusterState&)>;
  enum Watch { kJobs, kPods, kNodes };

  Cluster(int nodes, const std::string& spec_patch, Dice& dice);

  void tick();

  /// Everything as it is now. The watches start from there.
  ClusterState list();

  void edit(const Json& spec_patch);
  /// Returns false if `seen` is out of date.
  bool write_status(const Job& seen, const JobStatus& status);
  /// Returns nothing if the name is taken.
  std::optional<Pod> create_pod(Json object);
  void label_pod(const RankLabel& label);
  void delete_pod(const std::string& uid, Seconds grace);
  /// Returns nothing if no answer comes.
  std::optional<AgentStatus> call(const std::string& uid, const Directive& directive);

  void set_trouble(Machine& machine, Machine::Trouble trouble);
  void end_rank(Process& process, int code);
  void end_agent(Process& process);
  void drop_pod(Process& process);

  Time now{Seconds(1000)};
  Job job;
  std::map<std::string, Machine> machines;
  std::map<std::string, Process> processes;  ///< By UID.
  std::array<std::deque<Change>, 3> undelivered;
  int64_t last_step = INT64_MAX;
  bool has_epilogue = false;  ///< Rank 0 works on after the last step, until it is ended.
  int64_t checkpoint = 0;
  /// The pod that started each node rank of each attempt.
  std::map<std::pair<int, int>, std::string> holders;
  std::vector<std::string> violations;

 private:
  void publish_job();
  void publish(const Process& process);
  void run_kubelet(Process& process);
  void schedule(Process& process);
  void start_ranks(Process& process, const Directive& directive);
  void train(const Process& first);
  void wait_for_peers(Process& process);
  Process* peer(const Process& process, const Endpoint& host);
  bool can_talk(const Process& one, const Process& other) const;

  Dice& dice_;
  int64_t version_ = 0;
  int pods_created_ = 0;
};

}  // namespace deepscale::op::simulated
