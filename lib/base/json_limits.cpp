#include "lib/base/json_limits.h"

#include <optional>

#include "lib/base/encoding.h"
#include "lib/base/error.h"
#include "lib/base/format.h"

namespace deepscale {
namespace {

struct Excess {
  size_t offset;
  bool is_of_depth;
};

// The parser's callback could tell too, but makes it quadratic in an object's members.
std::optional<Excess> first_excess(std::string_view text, const JsonLimits& limits) {
  int64_t depth = 0;
  int64_t values = 0;
  const auto end_of = [&](std::string_view mark, size_t from) {
    return std::min(text.find(mark, from), text.size()) + mark.size() - 1;
  };
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"':
        for (++at; at < text.size() && text[at] != '"'; ++at) {
          if (text[at] == '\\') ++at;
        }
        break;
      case '/':
        at = text.substr(at).starts_with("/*") ? end_of("*/", at + 2) : end_of("\n", at);
        break;
      case '[':
      case '{':
        if (++depth > limits.depth) return Excess{at, true};
        [[fallthrough]];
      case ',':
        if (++values > limits.values) return Excess{at, false};
        break;
      case ']':
      case '}':
        --depth;
        break;
      default:
        break;
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_within(std::string_view text, const JsonLimits& limits) { return !first_excess(text, limits); }

void check_json_limits(std::string_view text, const JsonLimits& limits, const std::string& source) {
  const std::optional<Excess> excess = first_excess(text, limits);
  if (!excess) return;
  throw InputError(formatted("{}:{}: {}. Check that it is the right file", source,
                             line_at(text, excess->offset),
                             excess->is_of_depth ? formatted("is nested more than {} deep", limits.depth)
                                                 : formatted("holds more than {} values", limits.values)));
}

}  // namespace deepscale
