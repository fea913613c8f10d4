#pragma once

#include <optional>
#include <vector>

#include "lib/base/json.h"
#include "lib/formats/output/generation.h"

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

/// As its line in metrics.jsonl, without the newline.
std::string metrics_text(const StepMetrics& metrics);
/// From that line, but without its validation.
StepMetrics step_metrics_in(const Json& line);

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

/// A line of metrics.jsonl, from the built-in trainer or from any program.
struct MetricsLine {
  int64_t step = 0;
  /// Its other numbers, `attempt` and `time` among them, in the line's order. They may be NaN or infinite.
  std::vector<std::pair<std::string, double>> numbers;

  std::optional<double> number(std::string_view name) const;
};

/// Returns nothing unless the text is one whole JSON object whose `step` is a whole number from 0. Takes the
/// NaN and Infinity that Python writes, and passes over fields that are no numbers. Give it only lines that
/// have their newline: the last line of the file may be half written.
std::optional<MetricsLine> parse_metrics_line(std::string_view text);

/// Of those whole lines, the last for the step, unless one for an earlier step follows it.
std::optional<MetricsLine> line_of_step(std::string_view lines, int64_t step);

}  // namespace deepscale
