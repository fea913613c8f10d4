#include "lib/storage/json_file.h"

#include "lib/base/encoding.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale {

Json parse_json(std::string_view text, const std::string& source, const JsonLimits& limits) {
  check_json_limits(text, limits, source);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw InputError(
        formatted("{}: is not JSON: {}", source, shorten(what.substr(what.find("] ") + 2), 200)));
  }
}

Json read_json_file(const fs::path& path) {
  // The largest is the index of a model's weights, which may name a million tensors.
  return parse_json(decode_text(read_file(path, 128 << 20)), path.string(), {.values = 2'000'000});
}

}  // namespace deepscale
