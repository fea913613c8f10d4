#pragma once

// The arguments of attention, and of the operations that prepare its heads.

#include <torch/types.h>

#include <array>

#include "trainer-image/runtime/ops/records.h"

namespace deepscale {

/// Each is [batch, heads, sequence, head size]. Several heads of queries may share one of keys and values,
/// and the values may have another number of channels. If the queries are fewer, they are those of the last
/// positions.
struct Heads {
  torch::Tensor queries, keys, values;

  int64_t sharing() const { return queries.size(1) / keys.size(1); }
  int64_t first_query() const { return keys.size(2) - queries.size(2); }
};

/// From [batch, sequence, heads * size] to [batch, heads, sequence, size].
inline torch::Tensor by_head(const torch::Tensor& channels, int64_t size) {
  return channels.unflatten(-1, {-1, size}).transpose(1, 2);
}

/// Where the heads lie in the output [batch, sequence, hidden] of one projection for all of them.
struct HeadLayout {
  int64_t heads, key_value_heads, size;
  bool is_by_head = false;  ///< It is q k v for each head, not all q, all k, all v.

  Heads views_of(const torch::Tensor& joined) const {
    if (is_by_head) {
      const auto thirds = by_head(joined, 3 * size).chunk(3, -1);
      return {thirds[0], thirds[1], thirds[2]};
    }
    const auto parts =
        joined.split_with_sizes({heads * size, key_value_heads * size, key_value_heads * size}, -1);
    return {by_head(parts[0], size), by_head(parts[1], size), by_head(parts[2], size)};
  }
};

/// For a rotary embedding. The tables are fp32 [positions, pairs].
struct Angles {
  torch::Tensor cosines, sines;
  bool is_adjacent = false;  ///< The channels of a pair are neighbours, and not one in each half.
};

/// A mask that is a function of the seed and of each element's indices in the whole global batch.
struct DropoutMask {
  double rate = 0;
  uint32_t seed = 0;
  /// Where the tensor begins among the samples, the positions or the heads, and any channels.
  std::array<int64_t, 3> offsets{};
  Range gap;  ///< Positions that the tensor leaves out.
};

/// A query sees one run of keys, which ends at its own position. All that decides where the run begins
/// belongs here.
struct AttentionSpec {
  double scale;
  int64_t window = 0;  ///< The longest run; 0 for no limit.
  /// For the weights. cuDNN and FlashAttention draw masks of their own from it, which depend on the layout.
  DropoutMask dropout;
  Records records;  ///< No run begins before its query's record does.
};

}  // namespace deepscale
