#pragma once

#include <map>

#include "lib/base/clock.h"
#include "lib/formats/output/metrics.h"

namespace deepscale::agent {

/// Turns lines of metrics into the bytes of one TensorBoard event file: TFRecords of `Event` messages.
///
/// Before its first step, and before one that is repeated, it puts a `SessionLog.START`. On that TensorBoard
/// forgets what it has read of this step and of later ones, in earlier files too.
class EventStream {
 public:
  static std::string header(Time now);

  /// `now` is for a line that has no `time`.
  std::string encode(const MetricsLine& line, Time now);

  /// The step at which the curves end, or -1.
  int64_t step() const { return step_; }

 private:
  int64_t step_ = -1;
  std::map<std::string, double> values_;         // of that step, which may have several lines
  std::map<std::string, int64_t> latest_steps_;  // by tag
};

}  // namespace deepscale::agent
