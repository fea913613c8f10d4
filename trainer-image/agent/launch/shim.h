#pragma once

// Launchers swallow exit codes, mix their ranks' output, and kill ranks that are saving. So a launcher never
// starts the user's program. It starts a stand-in for each rank, which leaves the variables that it was given
// in a folder and waits. The agent then starts the real rank with them, as a child of its own.
//
// mpirun's remote shell is a stand-in too. It leaves the command for the agent of that host to fetch.

#include <span>

#include "lib/process/child.h"
#include "lib/process/scratch_folder.h"

namespace deepscale::agent {

/// The verbs of deepscale-agent that are stand-ins.
inline constexpr const char* kStandInVerb = "stand-in";
inline constexpr const char* kRemoteShellVerb = "remote-shell";

/// The folder of one attempt on one node. Its stand-ins wait for as long as this object lives.
class Handover {
 public:
  explicit Handover(const fs::path& scratch);

  /// How stand-ins find it.
  Variables variables() const;

  /// The variables of each rank's stand-in that has arrived since the last call.
  std::vector<Variables> take_ranks() const;

  /// Likewise each remote start's command, by host.
  std::map<std::string, std::string> take_remote_starts() const;

 private:
  ScratchFolder folder_;
  Descriptor lock_;
};

/// Returns the command that mpirun is to use as its ssh. Its daemons insist on finding that on every node.
std::string install_remote_shell(const fs::path& scratch);

/// The stand-ins' main functions. `arguments` are those of ssh: a host, then the words of a command.
int stand_in_for_rank();
int stand_in_for_ssh(std::span<const std::string> arguments);

}  // namespace deepscale::agent
