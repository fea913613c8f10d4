#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/storage/file.h"

namespace deepscale {

/// A pipe from a child. Reading it never blocks.
class Pipe {
 public:
  Pipe();

  /// For poll; negative once every writer has closed the pipe.
  int descriptor() const { return reader_.get(); }
  /// The end to hand to a child. The caller's copy must be taken and closed for the pipe to end.
  int writer() const { return writer_.get(); }
  Descriptor take_writer() { return std::move(writer_); }

  /// What has arrived.
  std::string read_bytes();

 private:
  Descriptor reader_;
  Descriptor writer_;
};

class LinePipe : public Pipe {
 public:
  /// The whole lines that have arrived, and at the end of the pipe any rest. Very long lines are split.
  /// A carriage return ends a line too, since a progress bar may be all that a program prints.
  std::vector<std::string> read_lines();

 private:
  std::string partial_;
  bool after_return_ = false;
};

using Variables = std::map<std::string, std::string>;

struct Command {
  std::vector<std::string> arguments;  ///< The first is looked for on the PATH.
  Variables environment;               ///< On top of this process's.
  std::map<int, int> descriptors;      ///< The child's number, and ours.
  int start_error = -1;  ///< A descriptor of ours that gets errno if the program cannot be started.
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
  Child(Child&& other) noexcept
      : pid_(std::exchange(other.pid_, 0)),
        spares_group_(other.spares_group_),
        reaped_(other.reaped_),
        exit_(other.exit_) {}
  ~Child();

  pid_t pid() const { return pid_; }

  /// Signals the whole group, unless the child has been reaped.
  void signal(int number) const;

  /// Sends SIGTERM to the child alone, since its helpers (a data loader's workers) must last while it saves.
  /// The rest of its group gets SIGTERM when the child has ended, as a shell around a program does at once,
  /// and the exit shows only when they have all ended. The caller must be a subreaper.
  void ask_to_stop();

  /// Reaps the child if it has ended, and then kills what is left of its group.
  const std::optional<ExitStatus>& poll();
  /// The same, but what is left lives on, such as a browser that the child opened.
  const std::optional<ExitStatus>& poll_sparing_group();
  const std::optional<ExitStatus>& exit() const { return exit_; }

 private:
  pid_t pid_;
  bool spares_group_ = false;
  std::optional<ExitStatus> reaped_;
  std::optional<ExitStatus> exit_;
};

}  // namespace deepscale
