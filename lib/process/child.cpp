#include "lib/process/child.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <system_error>

#include "lib/process/exec_arrays.h"

namespace deepscale {
namespace {

constexpr size_t kLongestLine = 16384;
// More than a pipe holds, so one call drains a dead child's; and a talkative one cannot keep the caller here.
constexpr size_t kMostReadAtOnce = 1 << 17;

/// Runs between fork and exec, where other threads may have held any lock, so it allocates nothing.
[[noreturn]] void become(pid_t parent, const std::map<int, Descriptor>& descriptors, char* const* arguments,
                         char* const* environment, std::string_view complaint, int start_error) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(127);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  for (const auto& [number, descriptor] : descriptors) dup2(descriptor.get(), number);
  execvpe(arguments[0], arguments, environment);
  const int error = errno;
  if (start_error >= 0) std::ignore = write(start_error, &error, sizeof error);
  const std::string_view cause = error == ENOENT ? "not found\n" : "not executable\n";
  for (const std::string_view part : {complaint, cause})
    std::ignore = write(STDERR_FILENO, part.data(), part.size());
  _exit(127);
}

ExitStatus exit_status_of(const siginfo_t& info) {
  const bool was_killed = info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED;
  return was_killed ? ExitStatus{128 + info.si_status, info.si_status} : ExitStatus{info.si_status};
}

}  // namespace

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  reader_ = Descriptor(ends[0]);
  writer_ = Descriptor(ends[1]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
}

std::string Pipe::read_bytes() {
  std::string bytes;
  std::array<char, 8192> buffer{};
  while (reader_ && bytes.size() < kMostReadAtOnce) {
    const ssize_t count = read(reader_.get(), buffer.data(), buffer.size());
    if (count < 0) break;
    if (count == 0) reader_ = Descriptor();
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

std::vector<std::string> LinePipe::read_lines() {
  std::vector<std::string> lines;
  for (const char letter : read_bytes()) {
    const bool follows_return = std::exchange(after_return_, letter == '\r');
    if (letter != '\n' && letter != '\r') partial_ += letter;
    const bool ends_line = letter == '\r' ? !partial_.empty() : letter == '\n' && !follows_return;
    if (ends_line || partial_.size() == kLongestLine) lines.push_back(std::exchange(partial_, {}));
  }
  if (descriptor() < 0 && !partial_.empty()) lines.push_back(std::exchange(partial_, {}));
  return lines;
}

Child::Child(const Command& command) {
  const std::vector<std::string> environment = environment_with(command.environment);
  const std::vector<char*> argument_pointers = pointers_to(command.arguments);
  const std::vector<char*> environment_pointers = pointers_to(environment);
  const std::string complaint = "cannot start " + command.arguments.at(0) + ": ";
  // Copies above the child's numbers, so that placing one cannot overwrite another.
  std::map<int, Descriptor> descriptors;
  const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  std::map<int, int> wanted = command.descriptors;
  if (nothing) wanted.emplace(STDIN_FILENO, nothing.get());
  for (const auto& [number, ours] : wanted) {
    descriptors.emplace(number, fcntl(ours, F_DUPFD_CLOEXEC, wanted.rbegin()->first + 1));
  }

  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) throw std::system_error(errno, std::generic_category(), complaint);
  if (pid_ == 0)
    become(parent, descriptors, argument_pointers.data(), environment_pointers.data(), complaint,
           command.start_error);
  setpgid(pid_, pid_);  // here too, so that the group exists before either side goes on
}

Child::~Child() {
  if (pid_ == 0 || exit_) return;
  signal(SIGKILL);
  if (!reaped_) TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

void Child::signal(int number) const {
  if (!exit_) kill(-pid_, number);
}

void Child::ask_to_stop() {
  if (reaped_) return;
  spares_group_ = true;
  kill(pid_, SIGTERM);
}

const std::optional<ExitStatus>& Child::poll() {
  if (exit_) return exit_;
  if (!reaped_) {
    siginfo_t info{};
    if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return exit_;
    // Before it is reaped, while its number cannot belong to anyone else.
    signal(spares_group_ ? SIGTERM : SIGKILL);
    waitpid(pid_, nullptr, 0);
    reaped_ = exit_status_of(info);
  }
  pid_t member = -1;
  while (spares_group_ && (member = waitpid(-pid_, nullptr, WNOHANG)) > 0) {
  }
  if (member != 0) exit_ = reaped_;
  return exit_;
}

const std::optional<ExitStatus>& Child::poll_sparing_group() {
  siginfo_t info{};
  // If SIGCHLD is ignored, the wait fails once the child has ended, and its status counts as 0.
  if (!exit_ && (waitid(P_PID, pid_, &info, WEXITED | WNOHANG) != 0 || info.si_pid != 0))
    exit_ = reaped_ = exit_status_of(info);
  return exit_;
}

}  // namespace deepscale
