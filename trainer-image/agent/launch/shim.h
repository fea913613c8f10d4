#pragma once

// Launchers swallow exit codes, mix their ranks' output, and kill ranks that are saving. So a launcher never
// starts the user's program. It starts a shim for each rank, which leaves the variables that it was given
// in a folder and waits. The agent then starts the real rank with them, as a child of its own.
//
// mpirun's remote shell is a shim too. It leaves the command for the agent of that host to fetch.

#include <span>

#include "lib/process/child.h"
#include "lib/process/scratch_folder.h"

namespace deepscale::agent {

/// The verbs of deepscale-agent that are shims.
inline constexpr const char* kRankShimVerb = "rank-shim";
inline constexpr const char* kRemoteShellVerb = "remote-shell";

/// The folder of one attempt on one node. Its shims wait for as long as this object lives.
class ShimFolder {
 public:
  explicit ShimFolder(const fs::path& scratch);

  /// How shims find it.
  Variables variables() const;

  /// The variables of each rank's shim that has arrived since the last call.
  std::vector<Variables> take_ranks() const;

  /// Likewise each remote start's command, by host.
  std::map<std::string, std::string> take_remote_starts() const;

 private:
  ScratchFolder folder_;
  Descriptor lock_;
};

/// Returns the command that mpirun is to use as its ssh. Its daemons insist on finding that on every node.
std::string install_remote_shell(const fs::path& scratch);

/// The shims' main functions. `arguments` are those of ssh: a host, then the words of a command.
int run_rank_shim();
int run_ssh_shim(std::span<const std::string> arguments);

}  // namespace deepscale::agent
