#include "lib/deepspeed/overrides.h"

#include <algorithm>

#include "lib/base/fields.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::deepspeed {
namespace {

constexpr int kMostPathParts = 32;

void apply_override(Json& config, const Fields& overrides, std::string_view path, const Json& value) {
  const auto fail = [&](std::string_view problem) { overrides.fail(shorten(path, 100), problem); };
  if (std::ranges::count(path, '.') >= kMostPathParts) fail("the path has too many parts");
  Json* place = &config;
  for (size_t begin = 0; begin <= path.size();) {
    const size_t end = std::min(path.find('.', begin), path.size());
    const std::string part(path.substr(begin, end - begin));
    const std::string_view parent = path.substr(0, std::max<size_t>(begin, 1) - 1);
    if (part.empty()) fail("the path has an empty part");
    if (part.ends_with(']')) fail("pick an item of a list with a dot, as in optimizer.params.betas.0");
    if (place->is_array()) {
      const size_t index = parse_number<size_t>(part).value_or(SIZE_MAX);
      if (index >= place->size()) {
        fail(formatted("{} is a list of {}, counted from 0", parent, count_of(place->size(), "item")));
      }
      place = &(*place)[index];
    } else if (!place->is_object() && !place->is_null()) {
      fail(formatted("{} is {}, which has no keys", parent, shorten(to_text(*place), 60)));
    } else if (value.is_null() && (end == path.size() || !place->contains(part))) {
      if (place->is_object()) place->erase(part);
      return;
    } else {
      place = &(*place)[part];
    }
    begin = end + 1;
  }
  place->merge_patch(value);
}

}  // namespace

Json with_overrides(Json config, const Json& overrides) {
  const Fields fields(overrides, "spec.deepspeedConfig.overrides");
  for (const auto& [path, value] : overrides.items()) apply_override(config, fields, path, value);
  return config;
}

}  // namespace deepscale::deepspeed
