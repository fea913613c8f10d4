#include "lib/kube/subprocess.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "lib/process/exec_arrays.h"
#include "lib/storage/file.h"

namespace deepscale::kube {
namespace {

constexpr size_t kMaxOutputBytes = size_t{1} << 20;
constexpr int kPollMilliseconds = 10;

// Its writing end stays open here, so that it never reads as ended: the program's exit is what counts, and a
// daemon that it leaves behind may hold the pipe for ever.
class Pipe {
 public:
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category());
    reader_ = Descriptor(ends[0]);
    writer_ = Descriptor(ends[1]);
    fcntl(reader_.get(), F_SETFL, O_NONBLOCK);
  }

  int reader() const { return reader_.get(); }
  int writer() const { return writer_.get(); }

  void drain_into(std::string& text) const {
    std::array<char, 4096> block{};
    while (text.size() <= kMaxOutputBytes) {
      const ssize_t size = read(reader(), block.data(), block.size());
      if (size <= 0) return;
      text.append(block.data(), size);
    }
  }

 private:
  Descriptor reader_;
  Descriptor writer_;
};

// The child leads a new process group, and does not inherit the signals that this thread has blocked.
pid_t spawn(const std::vector<std::string>& command, const std::vector<std::string>& environment, int output,
            int errors) {
  const std::vector<char*> argv = pointers_to(command);
  const std::vector<char*> envp = pointers_to(environment);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  sigset_t no_signals;
  sigemptyset(&no_signals);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &no_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &files, &attributes, argv.data(), envp.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw std::system_error(error, std::generic_category());
  return child;
}

std::string describe_exit(int status) {
  if (WIFSIGNALED(status)) return "was killed by signal " + std::to_string(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : "exited with code " + std::to_string(WEXITSTATUS(status));
}

}  // namespace

ProgramResult run_program(const std::vector<std::string>& command,
                          const std::map<std::string, std::string>& env, std::chrono::milliseconds timeout,
                          const std::stop_token& stop) {
  const Pipe output;
  const Pipe errors;
  const pid_t child = spawn(command, environment_with(env), output.writer(), errors.writer());
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  ProgramResult result;
  while (result.failure.empty()) {
    std::array<pollfd, 2> pipes = {{{output.reader(), POLLIN, 0}, {errors.reader(), POLLIN, 0}}};
    poll(pipes.data(), pipes.size(), kPollMilliseconds);
    int status = 0;
    const bool exited = waitpid(child, &status, WNOHANG) != 0;
    output.drain_into(result.output);
    errors.drain_into(result.error_output);
    if (exited) {
      result.failure = describe_exit(status);
      return result;
    }
    if (stop.stop_requested()) {
      result.failure = "was cancelled";
    } else if (std::chrono::steady_clock::now() > deadline) {
      result.failure = "did not finish within " + std::to_string(timeout.count()) + " ms";
    } else if (result.output.size() + result.error_output.size() > kMaxOutputBytes) {
      result.failure = "printed more than 1 MiB";
    }
  }
  kill(-child, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  return result;
}

}  // namespace deepscale::kube
