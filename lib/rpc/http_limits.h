#pragma once

// What one HTTP request may take, whether or not its caller blocks.

#include <chrono>
#include <cstddef>

namespace deepscale::rpc {

inline constexpr size_t kLargestAnswer = 1 << 20;
inline constexpr std::chrono::seconds kConnectTimeout{1};
inline constexpr std::chrono::seconds kTransferTimeout{2};

}  // namespace deepscale::rpc
