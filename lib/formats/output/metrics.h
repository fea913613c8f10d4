#pragma once

#include <optional>

#include "formats/output/generation.h"

namespace deepscale {

struct StepMetrics {
  int64_t step = 0;
  int attempt = 0;
  double time = 0;  ///< Unix seconds.
  double loss = 0;
  double gradient_norm = 0;
  double learning_rate = 0;
  double tokens_per_second = 0;
  int64_t peak_bytes = 0;
  std::optional<double> loss_scale;
  std::optional<double> validation_loss;
};

/// Appends to metrics.jsonl. It first replaces the file with a copy of its whole lines, so that whatever an
/// earlier generation still appends goes to a file that has no name.
class MetricsLog {
 public:
  explicit MetricsLog(const Generation& generation);

  void append(const StepMetrics& metrics);
  void sync() { file_.sync(); }

 private:
  OutputFile file_;
};

}  // namespace deepscale
