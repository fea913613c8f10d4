#pragma once

#include <string>

namespace deepscale {

/// A rank's place in its job, from the variables that the agent and torchrun set. Without them it is alone.
struct RankEnvironment {
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  int local_world_size = 1;
  std::string master_address = "127.0.0.1";
  int master_port = 29500;
  bool launcher_has_store = false;  ///< torchrun listens on that port itself.
  int attempt = 1;
  std::string run;
  std::string job;             ///< Its name, if it has one.
  std::string rendezvous_key;  ///< Without one, any process may join that knows the run and the attempt.

  /// Throws InputError for a variable that makes no sense.
  static RankEnvironment from_variables();

  /// Under `deepscale run` all of a job's nodes are one machine, and share its GPUs and memory.
  bool is_on_one_machine() const { return master_address == "127.0.0.1"; }
  int index_on_machine() const { return is_on_one_machine() ? rank : local_rank; }
  int ranks_on_machine() const { return is_on_one_machine() ? world_size : local_world_size; }
};

/// The variable's value, or `fallback` if it is unset or empty.
std::string variable(const char* name, const std::string& fallback = "");

}  // namespace deepscale
