#pragma once

// What each launcher must be told to honour a node's rank, and what its ranks are given.

#include <optional>

#include "lib/process/child.h"
#include "lib/recovery/agent_protocol.h"
#include "trainer-image/agent/state/options.h"

namespace deepscale::agent {

/// In the environment of everything that an attempt starts.
inline constexpr const char* kAttemptVariable = "DEEPSCALE_ATTEMPT";

/// This node's part in an attempt.
struct NodeContext {
  const Options& options;
  Directive assignment;
  int node_rank = 0;

  int nodes() const { return static_cast<int>(assignment.hosts.size()); }
  int first_rank() const { return node_rank * options.slots; }
};

/// Whether a launcher runs beside the ranks, and starts shims for them.
bool uses_shims(Launcher launcher);

/// For the launcher, the ranks, and the command of `Launcher::kNode`.
Variables node_variables(const NodeContext& node);

/// Defaults for the same, which give way to the container's own variables.
Variables default_variables(const NodeContext& node);

/// What a rank gets on top of those.
Variables rank_variables(const NodeContext& node, int local_rank);

/// The launcher with its arguments, around `shim`. `extra` are the user's.
std::vector<std::string> launcher_command(const NodeContext& node, const std::vector<std::string>& extra,
                                          const std::vector<std::string>& shim);

/// Makes Open MPI 4 and 5 call `remote_shell` instead of ssh, and keep their files in `scratch`.
Variables mpi_variables(const std::string& remote_shell, const std::string& scratch);

/// The rank that the launcher gave a shim with these variables, if it gave one.
std::optional<int> launched_rank(Launcher launcher, const Variables& variables);

/// Likewise how many ranks it takes the job to have.
std::optional<int> launched_world(Launcher launcher, const Variables& variables);

/// The cause and the remedy, if the command is a launcher whose copies would each train alone. Else empty.
std::string second_launcher_fault(const NodeContext& node);

/// `launcherArgs` with their placeholders replaced. Throws InputError for a value that would reach a shell.
std::vector<std::string> launcher_arguments(const WorkSpec& work, const Placeholders& values);

/// A value as `command` must be given it, to pass it on unchanged: torchrun reads $ in its script's
/// arguments.
Json protected_from(const std::vector<std::string>& command, const Json& value);

/// The worker's exit that this line of torchrun's log tells of, with its local rank. torchrun itself exits
/// with 1 whatever the worker's code.
std::optional<RankExit> torchrun_failure(const std::string& line);

}  // namespace deepscale::agent
