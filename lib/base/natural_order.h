#pragma once

#include <algorithm>
#include <string_view>

namespace deepscale {

/// A total order of names in which "node-2" precedes "node-10".
inline bool naturally_before(std::string_view a, std::string_view b) {
  const auto digits = [](std::string_view text) {
    return std::min(text.find_first_not_of("0123456789"), text.size());
  };
  while (!a.empty() && !b.empty()) {
    const size_t left = digits(a);
    const size_t right = digits(b);
    if (left > 0 && right > 0 && left != right) return left < right;
    const size_t length = std::max<size_t>(1, std::min(left, right));
    if (const int order = a.compare(0, length, b, 0, length); order != 0) return order < 0;
    a.remove_prefix(length);
    b.remove_prefix(length);
  }
  return a.empty() && !b.empty();
}

}  // namespace deepscale
