#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "formats/files/file.h"

namespace deepscale {

/// The reading end of a pipe, cut into lines. It never blocks.
class LinePipe {
 public:
  LinePipe();

  /// For poll; negative once every writer has closed the pipe.
  int descriptor() const { return reader_.get(); }
  /// The end to hand to a child. The caller's copy must be closed for the pipe to end.
  Descriptor take_writer() { return std::move(writer_); }

  /// The whole lines that have arrived, and at the end of the pipe any rest. Very long lines are split.
  std::vector<std::string> read_lines();

 private:
  Descriptor reader_;
  Descriptor writer_;
  std::string partial_;
};

struct Command {
  std::vector<std::string> arguments;              ///< The first is looked for on the PATH.
  std::map<std::string, std::string> environment;  ///< On top of this process's.
  std::map<int, int> descriptors;                  ///< The child's number, and ours.
};

struct ExitStatus {
  int code = 0;    ///< 128 plus the number, for a signal.
  int signal = 0;  ///< 0 if it exited by itself.
};

/// A process in a process group of its own, which cannot outlive this object or the thread that made it.
class Child {
 public:
  /// A program that cannot be started exits with 127, and says why on its standard error.
  explicit Child(const Command& command);
  Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)), exit_(other.exit_) {}
  ~Child();

  pid_t pid() const { return pid_; }

  /// Signals the whole group, unless the child has been reaped.
  void signal(int number) const;

  /// Reaps the child if it has ended, and then kills what is left of its group.
  const std::optional<ExitStatus>& poll();
  const std::optional<ExitStatus>& exit() const { return exit_; }

 private:
  pid_t pid_;
  std::optional<ExitStatus> exit_;
};

}  // namespace deepscale
