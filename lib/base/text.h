#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace deepscale {

/// The number that is all of `text`, if it is one that the type holds.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

/// Of the letters of ASCII.
std::string lower_case(std::string_view text);

/// "1 node", "3 nodes".
std::string count_of(int64_t count, std::string_view noun);

std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// The candidate that `word` is most likely a misspelling of, or "" if none is close.
std::string nearest_word(std::string_view word, const std::vector<std::string_view>& candidates);

/// At most `limit` bytes from the start, with "..." where it was cut.
std::string shorten(std::string_view text, size_t limit);

/// A hash of `text` in `digits` hexadecimal digits (at most 16), the same in every release.
std::string short_hash(std::string_view text, int digits);

}  // namespace deepscale
