#pragma once

#include <format>
#include <string>

namespace deepscale {

std::string formatted_from(std::string_view pattern, std::format_args arguments);

/// std::format, compiled once. Called directly it adds seconds to the build of every file.
template <typename... Arguments>
std::string formatted(std::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  return formatted_from(pattern.get(), std::make_format_args(arguments...));
}

}  // namespace deepscale
