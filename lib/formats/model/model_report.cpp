#include "lib/formats/model/model_report.h"

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/formats/model/model_config.h"
#include "lib/formats/tensors/dataset.h"

namespace deepscale {

Json report_model(const Json& train) {
  ModelConfig model;
  try {
    model = load_model_config(at_path(train, "model"));
  } catch (const InputError& error) {
    return {{"error", shorten(error.what(), 1500)}};
  }
  Json report;
  // Lists, tables and long texts are for transformers alone.
  for (const auto& [key, value] : model.source.items()) {
    const bool is_small = value.is_primitive() && text_at(value, "").size() < 40;
    if (is_small || key.starts_with("rope_")) report["model"][key] = value;
  }
  try {
    const int64_t given = integer_at(train, "data.sequenceLength");
    report["sequenceLength"] =
        given > 0 ? given : Dataset(text_at(train, "data.path"), model, {}).sequence_length();
  } catch (const std::runtime_error&) {
    return report;  // the trainer says what is wrong with the data
  }
  return report;
}

}  // namespace deepscale
