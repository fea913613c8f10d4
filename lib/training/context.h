#pragma once

#include <array>

#include "lib/model/box.h"

namespace deepscale {

/// The positions of a sequence that one of `ranks` computes under context parallelism. A late position
/// attends to more than an early one, so each rank gets a chunk from either end. The sequence must have a
/// position for every chunk.
inline std::array<Range, 2> context_chunks(int64_t length, int ranks, int rank) {
  const int64_t count = 2 * int64_t{ranks};
  return {share_of(length, count, rank), share_of(length, count, count - 1 - rank)};
}

constexpr int64_t shortest_sequence(int context) { return context > 1 ? 2 * int64_t{context} : 1; }

}  // namespace deepscale
