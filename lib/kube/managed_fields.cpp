#include "lib/kube/managed_fields.h"

namespace deepscale::kube {
namespace {

// No string holds this, since its quotes would be escaped there. Nor is it ever an object's first field.
constexpr std::string_view kManagedFields = R"(,"managedFields":[)";

/// The position after the list that is open at `at`, or npos if that never ends.
size_t end_of_list(std::string_view json, size_t at) {
  bool is_in_string = false;
  for (int depth = 1; at < json.size(); ++at) {
    if (json[at] == '\\') {
      ++at;
    } else if (json[at] == '"') {
      is_in_string = !is_in_string;
    } else if (!is_in_string && json[at] == '[') {
      ++depth;
    } else if (!is_in_string && json[at] == ']' && --depth == 0) {
      return at + 1;
    }
  }
  return std::string_view::npos;
}

}  // namespace

std::string without_managed_fields(std::string_view json) {
  std::string kept;
  kept.reserve(json.size());
  for (size_t at = json.find(kManagedFields); at != std::string_view::npos; at = json.find(kManagedFields)) {
    const size_t end = end_of_list(json, at + kManagedFields.size());
    if (end == std::string_view::npos) break;
    kept += json.substr(0, at);
    json.remove_prefix(end);
  }
  kept += json;
  return kept;
}

}  // namespace deepscale::kube
