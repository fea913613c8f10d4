#pragma once

// Parsed JSON takes up to 30 times the memory of its text, and copying or printing it recurses. So a text
// from outside is measured before it is parsed.

#include <cstdint>
#include <string>
#include <string_view>

namespace deepscale {

struct JsonLimits {
  int64_t depth = 64;
  int64_t values = INT64_MAX;
};

/// Allocates nothing, and does not check the syntax. Comments are skipped.
bool is_within(std::string_view text, const JsonLimits& limits);

/// Unless it is, throws InputError "SOURCE:LINE: CAUSE".
void check_json_limits(std::string_view text, const JsonLimits& limits, const std::string& source);

}  // namespace deepscale
