#pragma once

#include <chrono>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

namespace deepscale {

struct ProgramResult {
  std::string failure;  ///< such as "exited with code 3"; empty after success
  std::string output;
  std::string error_output;
};

/// Runs a program to its end as a Child, with `env` on top of this process's environment. It is killed, with
/// its children, at the timeout, at a stop request, or if it prints without end. If it ends by itself, its
/// children live on. Throws std::system_error if it cannot be started.
ProgramResult run_program(const std::vector<std::string>& command,
                          const std::map<std::string, std::string>& env, std::chrono::milliseconds timeout,
                          const std::stop_token& stop);

}  // namespace deepscale
