#include "trainer-image/agent/record/wandb_bridge.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "lib/base/format.h"
#include "lib/recovery/rank_protocol.h"

namespace deepscale::agent {
namespace {

constexpr const char* kBridgeSource =
#include "bridge_source.inc"
    ;

constexpr int kExitNoPython = 127;
constexpr std::chrono::seconds kLongestBridgeDelay{600};

}  // namespace

void WandbBridge::start() {
  if (process_ || std::chrono::steady_clock::now() < next_start_) return;
  was_killed_ = false;
  try {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(errno, std::generic_category(), "pipe");
    const Descriptor input(ends[0]);
    lifeline_ = Descriptor(ends[1]);
    const Descriptor output = printed_.emplace().take_writer();
    process_.emplace(
        Command{{python_, "-c", kBridgeSource, output_},
                {},
                {{STDIN_FILENO, input.get()}, {STDOUT_FILENO, output.get()}, {STDERR_FILENO, output.get()}}});
  } catch (const std::system_error& error) {
    notes_->add(formatted("W&B: {}", error.what()));
    note_end(1);
  }
}

void WandbBridge::kill() {
  was_killed_ = true;
  if (process_) process_->signal(SIGKILL);
}

void WandbBridge::tend() {
  if (!process_ || !printed_) return;
  const std::optional<ExitStatus> exit = process_->poll();
  for (const std::string& line : printed_->read_lines()) notes_->add("W&B: " + line);
  if (!exit) return;
  process_.reset();
  if (exit->code != 0 && !was_killed_) note_end(exit->code);
}

void WandbBridge::note_end(int code) {
  if (code == kExitNoPython || code == kExitFatal) {
    notes_->add(formatted(
        "W&B gets no metrics, because {} has no wandb or cannot be started. Run `pip install wandb` in "
        "the image, or set DEEPSCALE_WANDB_PYTHON to a Python that has it",
        python_));
    next_start_ = std::chrono::steady_clock::time_point::max();
    return;
  }
  notes_->add(formatted("W&B: the bridge ended with code {}; the next try is in {}s", code, delay_.count()));
  next_start_ = std::chrono::steady_clock::now() + delay_;
  delay_ = std::min(2 * delay_, kLongestBridgeDelay);
}

}  // namespace deepscale::agent
