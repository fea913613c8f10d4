#pragma once

#include "trainer-image/agent/record/background.h"
#include "trainer-image/agent/record/curves.h"
#include "trainer-image/agent/record/log_writer.h"
#include "trainer-image/agent/record/mirror.h"
#include "trainer-image/agent/record/progress_watch.h"
#include "trainer-image/agent/record/secret.h"
#include "trainer-image/agent/record/wandb_bridge.h"
#include "trainer-image/agent/state/agent_state.h"
#include "trainer-image/agent/state/options.h"

namespace deepscale::agent {

/// Keeps what a person will want to see of a job in its output folder: the ranks' output and, on node 0, the
/// curves for TensorBoard and W&B. There it also gives the agent's state a user's program's progress.
///
/// It is for the main thread, and leaves the volume to threads of its own. It waits for those only where that
/// is said, which is when there is no rank to tend. Its troubles are printed, and never fail the job.
class Recorder {
 public:
  /// Takes W&B's settings from the environment. Without an output folder it only conceals.
  Recorder(const Options& options, std::string_view rendezvous_key, AgentState& agent_state);

  /// Call it before an attempt's first rank starts. Waits briefly, to tell earlier metrics from new.
  void begin(int attempt, int node_rank);

  /// For the rest of the attempt, since they tell more than metrics.jsonl does.
  void leave_progress_to_ranks() {
    if (metrics_tasks_) metrics_tasks_->progress->silence();
  }

  /// Keeps a line of a rank, or of kAgentAsRank, and returns it concealed.
  std::string record(int rank, std::string line);

  /// The text without the W&B key and the rendezvous key.
  std::string conceal(std::string text) const {
    return rendezvous_key_.concealed_in(key_.concealed_in(std::move(text)));
  }

  /// Call it about once a second, and on SIGCHLD.
  void tend();

  /// Whether that child is for `tend` to reap.
  bool includes(pid_t pid) const {
    return (bridge_ && bridge_->pid() == pid) || (mirror_ && mirror_->includes(pid));
  }

  /// Null unless the job's output is in a bucket.
  Mirror* mirror() { return mirror_ ? &*mirror_ : nullptr; }

  /// Waits briefly until the agent's state has the progress of ranks that have ended.
  void catch_up() const;

  /// Waits for the last writes, and for W&B: longer if no later attempt will send what is left. It waits for
  /// as long as a user's program's files are on their way to a bucket.
  void finish(bool job_is_over);

 private:
  /// What node 0 does in one attempt.
  struct MetricsTasks {
    MetricsTasks(std::shared_ptr<ProgressWatch> watch, std::shared_ptr<Curves> charge, bool is_restart);
    ~MetricsTasks() { progress->silence(); }

    std::shared_ptr<ProgressWatch> progress;
    std::shared_ptr<Curves> curves;
    Background watching;
    Background copying;
  };

  void start_metrics_tasks();
  void flush_mirror(bool job_is_over);
  void print_notes();

  std::string run_;
  AgentState& agent_state_;
  fs::path output_;
  Secret key_;
  Secret rendezvous_key_;
  std::shared_ptr<Notes> notes_ = std::make_shared<Notes>();
  std::shared_ptr<LogWriter> log_;
  std::optional<Background> logging_;
  std::optional<MetricsTasks> metrics_tasks_;
  std::optional<WandbBridge> bridge_;
  std::optional<Mirror> mirror_;
  bool mirrors_results_;
  int attempt_ = 0;
  int node_rank_ = 0;
};

}  // namespace deepscale::agent
