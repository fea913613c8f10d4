#pragma once

#include "trainer-image/agent/copies/keeper.h"
#include "trainer-image/agent/launch/launch.h"
#include "trainer-image/agent/launch/peers.h"
#include "trainer-image/agent/lease/keeper.h"
#include "trainer-image/agent/state/agent_state.h"

namespace deepscale::agent {

/// This node's ranks in one attempt.
class Ranks {
 public:
  /// `tend` starts them when the output folder is theirs and all is ready. If that fails, the attempt is
  /// marked as failed and there are none. Nor are there any if the job turns out to have finished already.
  Ranks(const Options& options, const Directive& assignment, AgentState& agent_state, LaunchInfoStore& store,
        Recorder& recorder, LeaseKeeper& lease, CopyKeeper& copies);

  int attempt() const { return attempt_; }
  bool all_ended() const;
  bool outlive_kill() const;
  bool includes(pid_t pid) const;

  /// Readable when `tend` has something to do. A SIGCHLD means the same, and so does the end of `patience`.
  std::vector<int> descriptors() const;
  std::chrono::milliseconds patience() const;

  /// Copies the ranks' output to ours, and their progress and exits to the agent's state. Once one has failed
  /// it kills the others.
  void tend();

  /// Whether the ranks have ended, and no other node's needs the launcher here. Open MPI ends all ranks when
  /// it loses one daemon, so under it this calls the other agents.
  bool may_leave();

  /// Sends SIGTERM, once.
  void ask_to_stop();
  void kill();
  /// Kills them, and says why, once.
  void abandon(const std::string& reason);

  /// After `kill`, kills what the ranks have left behind. Returns true once nothing of the attempt runs.
  bool clear_away();

 private:
  struct Rank {
    int number;
    LinePipe output;
    LinePipe events;
    Child process;
    Transcript transcript;
    std::string error;
    std::optional<RankExit> worker_exit;  // of one that torchrun started
  };

  void follow_lease();
  /// Null unless a user's program writes to a folder that stands for a bucket.
  Mirror* mirror_of_results() const;
  void follow_mirror();
  void prepare();
  void fail_for_good(const std::string& message);
  void try_to_start(const std::function<void()>& step);
  void start(std::vector<Command> commands);
  bool has_mpi_daemon() const;
  void read_from(Rank& rank);
  void note_exit(const Rank& rank);
  void guard_output(bool have_just_ended);

  int attempt_;
  NodeContext node_;
  AgentState& agent_state_;
  LaunchInfoStore& store_;
  Recorder& recorder_;
  const LeaseKeeper& lease_;
  CopyKeeper& copies_;
  std::string lease_message_;  // the last that was printed
  std::optional<Launch> launch_;
  PeerWatch peers_;
  std::vector<Rank> ranks_;
  std::vector<const Rank*> unreported_;  // they have ended, and their files are on their way to the bucket
  bool is_starting_ = true;
  bool asked_to_stop_ = false;
  bool is_cleared_away_ = false;
  std::optional<std::chrono::steady_clock::time_point> killed_;
  std::chrono::steady_clock::time_point next_look_at_output_;
};

}  // namespace deepscale::agent
