#include "formats/files/json_file.h"

#include "core/error.h"
#include "core/format.h"
#include "core/text.h"

namespace deepscale {

Json parse_json(std::string_view text, const std::string& source) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw InputError(source + ": is UTF-16. Save it as UTF-8");
  }
  // Copying and printing a value recurse, so depth is limited where values enter.
  const auto limit_depth = [&](int depth, Json::parse_event_t, Json&) {
    if (depth > 64) throw InputError(source + ": is nested more than 64 levels deep");
    return true;
  };
  try {
    return Json::parse(text, limit_depth);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    throw InputError(
        formatted("{}: is not JSON: {}", source, shorten(what.substr(what.find("] ") + 2), 200)));
  }
}

Json read_json_file(const fs::path& path) { return parse_json(read_file(path), path.string()); }

}  // namespace deepscale
