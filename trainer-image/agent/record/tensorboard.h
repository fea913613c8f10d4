#pragma once

#include "trainer-image/agent/record/event_stream.h"
#include "trainer-image/agent/record/metrics_tail.h"

namespace deepscale::agent {

/// Copies metrics.jsonl to a new event file in tensorboard/, from where the last such copy ended. That place
/// is kept in the folder, and may lag: what is copied twice shows once. Throws fs::filesystem_error.
class TensorBoardCopy {
 public:
  explicit TensorBoardCopy(const OutputFolder& output);

  /// Returns whether there is more to copy at once.
  bool copy();

 private:
  fs::path folder_;
  MetricsTail tail_;
  EventStream stream_;
  std::optional<OutputFile> file_;
};

}  // namespace deepscale::agent
