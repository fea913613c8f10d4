#include "lib/process/run_program.h"

#include <poll.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "lib/process/child.h"

namespace deepscale {
namespace {

constexpr size_t kMaxOutputBytes = size_t{1} << 20;
constexpr int kPollMilliseconds = 10;

std::string describe_exit(const ExitStatus& status) {
  if (status.signal != 0) return "was killed by signal " + std::to_string(status.signal);
  return status.code == 0 ? "" : "exited with code " + std::to_string(status.code);
}

}  // namespace

ProgramResult run_program(const std::vector<std::string>& command,
                          const std::map<std::string, std::string>& env, std::chrono::milliseconds timeout,
                          const std::stop_token& stop) {
  // The program's exit is what counts, since a daemon that it leaves behind may hold the pipes for ever.
  Pipe output;
  Pipe errors;
  const Pipe start_error;
  Child child({.arguments = command,
               .environment = env,
               .descriptors = {{STDOUT_FILENO, output.writer()}, {STDERR_FILENO, errors.writer()}},
               .start_error = start_error.writer()});
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  ProgramResult result;
  while (result.failure.empty()) {
    std::array<pollfd, 2> pipes = {{{output.descriptor(), POLLIN, 0}, {errors.descriptor(), POLLIN, 0}}};
    poll(pipes.data(), pipes.size(), kPollMilliseconds);
    const std::optional<ExitStatus> status = child.poll_sparing_group();
    result.output += output.read_bytes();
    result.error_output += errors.read_bytes();
    if (int error = 0; read(start_error.descriptor(), &error, sizeof error) > 0)
      throw std::system_error(error, std::generic_category());
    if (status) {
      result.failure = describe_exit(*status);
      break;
    }
    if (stop.stop_requested()) {
      result.failure = "was cancelled";
    } else if (std::chrono::steady_clock::now() > deadline) {
      result.failure = "did not finish within " + std::to_string(timeout.count()) + " ms";
    } else if (result.output.size() + result.error_output.size() > kMaxOutputBytes) {
      result.failure = "printed more than 1 MiB";
    }
  }
  return result;
}

}  // namespace deepscale
