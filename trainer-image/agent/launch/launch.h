#pragma once

#include "trainer-image/agent/launch/launch_info_store.h"
#include "trainer-image/agent/launch/launchers.h"
#include "trainer-image/agent/launch/shim.h"
#include "trainer-image/agent/launch/transcript.h"

namespace deepscale::agent {

/// Brings one node of an attempt to where its ranks can start, and holds the launcher while they run.
///
/// Its functions throw InputError for what a retry cannot mend, and other exceptions for the rest.
class Launch {
 public:
  Launch(NodeContext node, LaunchInfoStore& store, Recorder& recorder);

  /// Makes what progress it can. Once all is ready, returns the command of each local rank, without
  /// descriptors.
  std::optional<std::vector<Command>> advance();

  /// How soon `advance` is worth another call.
  std::chrono::milliseconds patience() const;

  /// Copies the launcher's output to ours, and reaps it. Once the ranks have started its end tells nothing.
  void tend();

  int descriptor() const { return output_.descriptor(); }
  bool includes(pid_t pid) const { return is_launcher_running() && launcher_->pid() == pid; }
  bool is_launcher_running() const { return launcher_ && !launcher_->exit(); }
  void kill() const;

 private:
  bool fetch_launch_info();
  void start_launcher();
  bool gather_shims();
  Variables common_variables() const;
  std::vector<Command> rank_commands() const;

  NodeContext node_;
  const WorkSpec& work_;
  LaunchInfoStore& store_;
  Placeholders values_;
  std::optional<rpc::LaunchInfo> info_;
  std::optional<ShimFolder> shim_folder_;
  LinePipe output_;
  Transcript transcript_;
  std::optional<Child> launcher_;
  std::map<int, Variables> launched_;  // by local rank
};

}  // namespace deepscale::agent
