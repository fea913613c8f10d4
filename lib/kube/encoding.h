#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace deepscale::kube {

std::string to_base64(const std::string& bytes);

/// Ignores white space. Returns nothing if the text is not base64.
std::optional<std::string> from_base64(std::string text);

/// Parses an RFC 3339 time such as "2030-01-02T03:04:05.6+01:00", dropping the fraction of a second.
std::optional<std::chrono::sys_seconds> parse_timestamp(const std::string& text);

}  // namespace deepscale::kube
