#pragma once

#include <atomic>

#include "trainer-image/runtime/rank/resumable_run.h"

namespace deepscale {

/// A trainer in a user's script, which has the loop and the data. With an output folder it resumes, saves and
/// reports as the built-in trainer does. All ranks make the same calls, and all throw if one does.
class ScriptRun {
 public:
  struct Weight {
    Shape shape;
    bool is_trained = true;
  };

  struct Settings {
    std::map<std::string, Weight> weights;  ///< Of the whole model.
    Json identity;
    Json config;                  ///< Of a built-in model, for an export.
    std::string source;           ///< Likewise.
    std::string folder;           ///< May be empty.
    bool is_jobs_folder = false;  ///< Only then does it talk to the agent.
    int64_t every_steps = 1;
    int64_t keep = 1;
  };

  /// The trainer must outlive it.
  ScriptRun(DistributedTrainer& trainer, Settings settings);

  /// Calls `run`, which is a step up to its update, and completes that. If the result has `stop_requested`,
  /// the step is saved and the script should exit with kExitStopped.
  StepResult step(const std::function<StepRun(const RunOptions&)>& run, double tokens,
                  std::optional<double> rate);
  /// Any thread may call it, on any rank.
  void request_stop() { is_stop_requested_ = true; }
  /// For work between steps: shows the agent that it goes on. Returns true where `step` would have stopped.
  bool stops_between_steps();

  /// Adds the present step to an output folder, or to its own if `folder` is empty, and waits for it. Returns
  /// where the checkpoint is. From another folder nothing is ever removed.
  std::string save(const std::string& folder);
  /// Goes on from a checkpoint, or from an output folder's newest, and changes nothing there. It does nothing
  /// if the run has just resumed from that step or a later one, so a script may begin the same way each time.
  void load(const std::string& path);
  /// Saves the present step, and gives up the output folder.
  void finish();

  /// The whole weights in fp32 and the stages' buffers, on the host. A rank that `keeps` none only helps.
  std::map<std::string, torch::Tensor> whole_weights(bool keeps);
  Buffers whole_buffers(const Buffers& of_any_stage);

 private:
  const HostGroup& everyone() const { return trainer_.mesh().everyone; }
  Checkpointer::Run run_for(int64_t keep) const;
  void check_fits(const CheckpointReader& checkpoint) const;
  bool is_own_folder(const std::string& folder) const;
  void resume();
  void save_and_wait();

  DistributedTrainer& trainer_;
  Settings settings_;
  Events events_;
  std::string run_id_;
  std::optional<ResumableRun> run_;
  std::set<std::string> copies_;  // the checkpoints that hold the present state
  bool has_finished_ = false;
  std::atomic<bool> is_stop_requested_ = false;
};

}  // namespace deepscale
