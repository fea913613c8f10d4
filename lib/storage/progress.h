#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace deepscale {

/// Long work calls this before each of its parts, first with nothing done, so that nobody takes it for a
/// hang. `doing` is for a person: "validating". Throwing from it abandons the work.
using OnProgress = std::function<void(std::string_view doing, int64_t done, int64_t total)>;

inline void ignore_progress(std::string_view, int64_t, int64_t) {}

}  // namespace deepscale
