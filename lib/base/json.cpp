#include "lib/base/json.h"

namespace deepscale {

const Json& at_path(const Json& root, std::string_view path) {
  static const Json null;
  const Json* value = &root;
  while (!path.empty()) {
    const size_t dot = path.find('.');
    const auto found = value->find(path.substr(0, dot));
    if (found == value->end()) return null;
    value = &*found;
    path = dot == std::string_view::npos ? "" : path.substr(dot + 1);
  }
  return *value;
}

std::string text_at(const Json& root, std::string_view path, std::string_view fallback) {
  const Json& value = at_path(root, path);
  return value.is_string() ? value.get<std::string>() : std::string(fallback);
}

int64_t integer_at(const Json& root, std::string_view path, int64_t fallback) {
  const Json& value = at_path(root, path);
  return value.is_number_integer() ? value.get<int64_t>() : fallback;
}

double number_at(const Json& root, std::string_view path, double fallback) {
  const Json& value = at_path(root, path);
  return value.is_number() ? value.get<double>() : fallback;
}

bool flag_at(const Json& root, std::string_view path, bool fallback) {
  const Json& value = at_path(root, path);
  return value.is_boolean() ? value.get<bool>() : fallback;
}

std::string entry_at(const Json& root, std::string_view path, const char* key) {
  const Json& entries = at_path(root, path);
  return entries.contains(key) ? text_at(entries[key], "") : "";
}

std::string to_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace deepscale
