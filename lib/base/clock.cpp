#include "lib/base/clock.h"

#include <charconv>
#include <cmath>
#include <ctime>

#include "lib/base/format.h"

namespace deepscale {

std::string format_time(Time time) {
  const int64_t milliseconds = std::llround(time.time_since_epoch().count() * 1000);
  const std::time_t whole = milliseconds / 1000;
  std::tm parts{};
  gmtime_r(&whole, &parts);
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", &parts));
  return text + (milliseconds % 1000 == 0 ? "Z" : formatted(".{:03}Z", milliseconds % 1000));
}

std::optional<Time> parse_time(const std::string& text) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  double fraction = 0;
  if (*rest == '.') rest = std::from_chars(rest, text.c_str() + text.size(), fraction).ptr;
  std::tm zone{};
  rest = strptime(rest, "%z", &zone);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  return Time(Seconds(static_cast<double>(timegm(&parts) - zone.tm_gmtoff) + fraction));
}

std::optional<Seconds> parse_duration(std::string_view text) {
  if (text.empty()) return std::nullopt;
  Seconds total{};
  while (!text.empty()) {
    uint32_t amount = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), amount);
    if (error != std::errc()) return std::nullopt;
    text = {end, text.end()};
    const std::string_view unit = text.substr(0, text.find_first_of("0123456789"));
    const double scale = unit == "ms" ? 0.001 : unit == "s" ? 1 : unit == "m" ? 60 : unit == "h" ? 3600 : 0;
    if (scale == 0) return std::nullopt;
    total += Seconds(amount * scale);
    text.remove_prefix(unit.size());
  }
  return total;
}

}  // namespace deepscale
