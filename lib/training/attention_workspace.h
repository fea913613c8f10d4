#pragma once

// To add its terms in a fixed order, cuDNN's backward pass holds a 16-bit number for each pair of positions
// of each head. The trainer bounds that workspace by calling it for a part of a micro-batch at a time.

#include <cstdint>

namespace deepscale {

inline constexpr int64_t kAttentionWorkspaceLimit = int64_t{1} << 31;

constexpr int64_t attention_workspace_of_head(int64_t length) {
  const int64_t padded = (length + 127) / 128 * 128;
  return 2 * padded * padded;
}

struct AttentionPart {
  int64_t samples;
  int64_t key_heads;

  bool operator==(const AttentionPart&) const = default;
};

/// The largest part within the limit that divides `whole` evenly. If not even one head of keys with its
/// `sharing` heads of queries is, then `whole`, for a kernel that needs no such workspace.
constexpr AttentionPart attention_part(AttentionPart whole, int64_t sharing, int64_t length) {
  const auto largest_divisor = [](int64_t count, int64_t most) {
    int64_t divisor = count < most ? count : most;
    while (count % divisor != 0) --divisor;
    return divisor;
  };
  const int64_t key_heads = kAttentionWorkspaceLimit / (sharing * attention_workspace_of_head(length));
  if (key_heads == 0) return whole;
  if (key_heads < whole.key_heads) return {1, largest_divisor(whole.key_heads, key_heads)};
  return {largest_divisor(whole.samples, key_heads / whole.key_heads), whole.key_heads};
}

}  // namespace deepscale
