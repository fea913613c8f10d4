#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace deepscale {

using Seconds = std::chrono::duration<double>;

/// A moment by the calendar, as Kubernetes objects record them.
using Time = std::chrono::time_point<std::chrono::system_clock, Seconds>;

/// RFC 3339 in UTC, such as "2026-03-01T12:00:00Z" or "2026-03-01T12:00:00.250Z".
std::string format_time(Time time);
/// Also takes an offset, as in "2026-03-01T13:00:00+01:00".
std::optional<Time> parse_time(const std::string& text);

/// Durations as Kubernetes writes them: "500ms", "5s", "1h30m".
std::optional<Seconds> parse_duration(std::string_view text);

}  // namespace deepscale
