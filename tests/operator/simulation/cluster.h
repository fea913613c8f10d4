#pragma once

#include <array>
#include <deque>
#include <functional>
#include <random>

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
  bool lacks_room = false;  ///< It was sent to a node that was taken.
  bool has_agent = false;
  AgentStatus agent;
  std::vector<Endpoint> hosts;
  bool is_frozen = false;    ///< Its rank, that is.
  bool works_alone = false;  ///< Its rank has made the last step, and needs no peer for what is left.

  bool is_training() const { return has_agent && agent.state == AgentStatus::State::kRunning; }
};

/// A job as it really is.
struct Training {
  Job job;
  int64_t last_step = INT64_MAX;
  bool has_epilogue = false;  ///< Rank 0 works on after the last step, until it is ended.
  int64_t checkpoint = 0;
  /// The pod that started each node rank of each attempt.
  std::map<std::pair<int, int>, std::string> holders;
};

/// What the API server stores, the scheduler, the kubelets, the agents and the ranks, a second at a time. A
/// node has room for one pod.
class Cluster {
 public:
  using Change = std::function<void(ClusterState&)>;
  enum Watch { kJobs, kPods, kNodes };

  explicit Cluster(Dice& dice) : dice_(dice) {}

  void add_nodes(int count);
  Training& add_job(const std::string& ns, const std::string& name, const Json& spec_patch);
  Training& training_of(const Process& process) { return trainings.at(process.pod.job_name); }

  void tick();

  /// Everything as it is now. The watches start from there.
  ClusterState list();

  void edit(Job& job, const Json& spec_patch);
  void write_status(Job& job, const Json& status);
  /// Completes the object. Returns false if the name is taken.
  bool create_pod(const std::string& ns, Json& object);
  /// These return false if there is no such pod.
  bool patch_pod(const Json& patch);
  bool delete_pod(const std::string& uid, std::optional<int64_t> grace_seconds = {});
  /// Returns nothing if no answer comes.
  std::optional<AgentStatus> call(const std::string& uid, const Directive& directive);

  void set_trouble(Machine& machine, Machine::Trouble trouble);
  void end_rank(Process& process, int code);
  void end_agent(Process& process);
  void drop_pod(Process& process);

  Time now{Seconds(1000)};
  std::map<std::string, Training> trainings;  ///< By the name of the job.
  std::map<std::string, Machine> machines;
  std::map<std::string, Process> processes;  ///< By UID.
  std::array<std::deque<Change>, 3> undelivered;
  /// Whether the operator knows of every pod that takes a node, and so must never give one to two jobs.
  bool is_booking_exact = false;
  std::vector<std::string> violations;

 private:
  void publish_job(Job& job);
  bool is_taken_by_another_job(const Pod& pod) const;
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
