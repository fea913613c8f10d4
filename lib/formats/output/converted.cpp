#include "lib/formats/output/converted.h"

#include "lib/base/json.h"
#include "lib/storage/checksum.h"

namespace deepscale {

fs::path pin_path(const OutputFolder& folder, const fs::path& model) {
  return model_store(folder) / (checksum(bytes_of((model / "").lexically_normal().string())) + ".json");
}

std::optional<ModelPin> read_pin(const OutputFolder& folder, const fs::path& model) {
  std::error_code unreachable;
  if (!fs::exists(pin_path(folder, model), unreachable)) return std::nullopt;
  const Json record = Json::parse(read_file(pin_path(folder, model)), nullptr, false);
  ModelPin pin{model_store(folder) / text_at(record, "copy"), text_at(record, "run")};
  if (!fs::exists(pin.copy / "config.json")) return std::nullopt;
  return pin;
}

void write_pin(const OutputFolder& folder, const fs::path& model, const ModelPin& pin) {
  replace_file(pin_path(folder, model), to_text({{"copy", pin.copy.filename().string()}, {"run", pin.run}}));
}

}  // namespace deepscale
