#pragma once

#include <c10/core/Event.h>

#include <functional>
#include <mutex>
#include <vector>

#include "lib/base/clock.h"

namespace deepscale {

/// Adds up how long this rank's computation stands waiting for other ranks. All ranks take equally long over
/// a step, so only the rest of it shows which of them is slow. Thread-safe.
class WaitMeter {
 public:
  explicit WaitMeter(c10::Device device) : device_(device) {}

  void start();
  /// Calls `wait`, and times it if the meter has been started. On a GPU it is the stream's wait that counts.
  void time(const std::function<void()>& wait);
  /// Returns the total since `start`. On a GPU it blocks until the stream has got that far.
  Seconds stop();

 private:
  c10::Event mark() const;

  c10::Device device_;
  std::mutex mutex_;
  bool is_started_ = false;
  Seconds total_{};
  std::vector<std::pair<c10::Event, c10::Event>> marks_;
};

}  // namespace deepscale
