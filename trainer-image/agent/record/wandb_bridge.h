#pragma once

#include <chrono>

#include "lib/process/child.h"
#include "trainer-image/agent/record/notes.h"

namespace deepscale::agent {

/// Keeps trainer-image/wandb/bridge.py running in a process of its own. That reads the metrics by itself, so
/// nothing here waits for it or for the volume. What it prints goes to `notes`.
class WandbBridge {
 public:
  WandbBridge(std::string python, fs::path output, std::shared_ptr<Notes> notes)
      : python_(std::move(python)), output_(std::move(output)), notes_(std::move(notes)) {}

  /// Starts it, unless it runs, cannot run here, or has only just failed.
  void start();
  void kill();
  /// Asks it to send the rest and end.
  void ask_to_finish() { lifeline_ = Descriptor(); }

  /// Takes its output and notes its end.
  void tend();

  /// 0 unless it is running.
  pid_t pid() const { return process_ ? process_->pid() : 0; }

 private:
  void note_end(int code);

  std::string python_;
  fs::path output_;
  std::shared_ptr<Notes> notes_;
  std::optional<Child> process_;
  std::optional<LinePipe> printed_;
  Descriptor lifeline_;  // its standard input
  bool was_killed_ = false;
  std::chrono::steady_clock::time_point next_start_;
  std::chrono::seconds delay_{5};
};

}  // namespace deepscale::agent
