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
                         char* const* environment, std::string_view complaint) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(127);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  for (const auto& [number, descriptor] : descriptors) dup2(descriptor.get(), number);
  execvpe(arguments[0], arguments, environment);
  const std::string_view cause = errno == ENOENT ? "not found\n" : "not executable\n";
  for (const std::string_view part : {complaint, cause})
    std::ignore = write(STDERR_FILENO, part.data(), part.size());
  _exit(127);
}

}  // namespace

LinePipe::LinePipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
  reader_ = Descriptor(ends[0]);
  writer_ = Descriptor(ends[1]);
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
}

std::vector<std::string> LinePipe::read_lines() {
  std::vector<std::string> lines;
  std::array<char, 8192> buffer{};
  for (size_t total = 0; reader_ && total < kMostReadAtOnce;) {
    const ssize_t count = read(reader_.get(), buffer.data(), buffer.size());
    if (count < 0) break;
    if (count == 0) reader_ = Descriptor();
    total += count;
    for (const char letter : std::string_view(buffer.data(), count)) {
      const bool follows_return = std::exchange(after_return_, letter == '\r');
      if (letter != '\n' && letter != '\r') partial_ += letter;
      const bool ends_line = letter == '\r' ? !partial_.empty() : letter == '\n' && !follows_return;
      if (ends_line || partial_.size() == kLongestLine) lines.push_back(std::exchange(partial_, {}));
    }
  }
  if (!reader_ && !partial_.empty()) lines.push_back(std::exchange(partial_, {}));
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
    become(parent, descriptors, argument_pointers.data(), environment_pointers.data(), complaint);
  setpgid(pid_, pid_);  // here too, so that the group exists before either side goes on
}

Child::~Child() {
  if (pid_ == 0 || exit_) return;
  signal(SIGKILL);
  if (!reaped_) waitpid(pid_, nullptr, 0);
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
    reaped_ = info.si_code == CLD_EXITED ? ExitStatus{info.si_status}
                                         : ExitStatus{128 + info.si_status, info.si_status};
  }
  pid_t member = -1;
  while (spares_group_ && (member = waitpid(-pid_, nullptr, WNOHANG)) > 0) {
  }
  if (member != 0) exit_ = reaped_;
  return exit_;
}

}  // namespace deepscale
