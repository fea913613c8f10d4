#include "formats/output/metrics.h"

#include <nlohmann/json.hpp>

namespace deepscale {

MetricsLog::MetricsLog(const Generation& generation) : file_(generation.staging() / "metrics.jsonl") {
  const fs::path path = generation.folder().metrics();
  if (fs::exists(path)) {
    const MappedFile earlier(path);
    const std::string_view text = text_of(earlier.bytes());
    file_.write(bytes_of(text.substr(0, text.rfind('\n') + 1)));
  }
  file_.sync();
  fs::rename(generation.staging() / "metrics.jsonl", path);
}

void MetricsLog::append(const StepMetrics& metrics) {
  nlohmann::ordered_json line = {{"step", metrics.step},
                                 {"attempt", metrics.attempt},
                                 {"time", metrics.time},
                                 {"loss", metrics.loss},
                                 {"gradNorm", metrics.gradient_norm},
                                 {"lr", metrics.learning_rate},
                                 {"tokensPerSecond", metrics.tokens_per_second},
                                 {"peakBytes", metrics.peak_bytes}};
  if (metrics.loss_scale) line["lossScale"] = *metrics.loss_scale;
  if (metrics.validation_loss) line["validationLoss"] = *metrics.validation_loss;
  file_.write(bytes_of(line.dump() + "\n"));
}

}  // namespace deepscale
