#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace deepscale {

using Json = nlohmann::json;

/// The value at a dotted path such as "status.podIP", or null where any step is absent or no object.
/// Objects from outside are read through these functions, so that no shape of theirs can throw.
const Json& at_path(const Json& root, std::string_view path);

/// The value at the path if it has the type, else the fallback.
std::string text_at(const Json& root, std::string_view path, std::string_view fallback = "");
int64_t integer_at(const Json& root, std::string_view path, int64_t fallback = 0);
double number_at(const Json& root, std::string_view path, double fallback = 0);
bool flag_at(const Json& root, std::string_view path, bool fallback = false);

/// The text under `key` in the object at the path, or "". For labels and annotations, whose keys have dots.
std::string entry_at(const Json& root, std::string_view path, const char* key);

/// Serialises, replacing bytes that are not UTF-8 instead of throwing.
std::string to_text(const Json& value, int indent = -1);

}  // namespace deepscale
