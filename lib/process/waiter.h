#pragma once

#include <chrono>
#include <vector>

#include "lib/storage/file.h"

namespace deepscale {

/// Lets one thread wait for signals, readable descriptors and other threads together.
class Waiter {
 public:
  /// Blocks the signals, so make it before any thread starts. SIGPIPE is ignored from then on.
  explicit Waiter(const std::vector<int>& signals);

  /// Ends the current wait, or the next. Any thread may call it.
  void wake() const;

  /// Returns the signals that arrived. Negative descriptors are passed over.
  std::vector<int> wait(const std::vector<int>& descriptors, std::chrono::milliseconds timeout) const;

 private:
  Descriptor signals_;
  Descriptor wakes_;
};

}  // namespace deepscale
