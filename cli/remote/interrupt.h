#pragma once

#include <thread>

#include "lib/base/clock.h"
#include "lib/process/waiter.h"

namespace deepscale::jobs {

struct Interrupted : std::exception {};

inline constexpr int kExitInterrupted = 130;

/// Turns Ctrl-C into an exception at the next check, so that a pod made for the command is deleted. A command
/// that has not ended a few seconds later, or at the second Ctrl-C, is ended. Make it before any thread
/// starts.
class Interrupt {
 public:
  Interrupt();
  ~Interrupt();

  std::stop_token token() const { return source_.get_token(); }

  /// Both throw Interrupted.
  void check() const;
  void sleep(Seconds duration) const;

 private:
  Waiter waiter_;
  std::stop_source source_;
  std::jthread listener_;
};

}  // namespace deepscale::jobs
