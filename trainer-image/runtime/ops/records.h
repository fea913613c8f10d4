#pragma once

#include <torch/types.h>

#include "lib/model/box.h"

namespace deepscale {

/// Where the records lie that share the samples of a micro-batch. False where each sample is one record.
struct Records {
  torch::Tensor starts;  ///< int32 [batch, sequence]: where in its sample each position's record begins.
  torch::Tensor starts_on_host;
  torch::Tensor bounds;  ///< int32: between the records of all samples laid end to end, with both ends.
  int64_t longest = 0;
  torch::Tensor query_bounds;  ///< The same records among only the positions that have queries.

  explicit operator bool() const { return starts.defined(); }

  int64_t start_at(int64_t sample, int64_t position) const {
    return *this ? starts_on_host.data_ptr<int>()[sample * starts.size(1) + position] : 0;
  }

  /// int64 [batch, sequence]: how far each is into its record.
  torch::Tensor positions() const {
    return torch::arange(starts.size(1), starts.options().dtype(torch::kLong)) - starts;
  }
};

/// A record begins with each sample, and wherever `positions` [batch, sequence] is 0. That may be undefined.
Records find_records(const torch::Tensor& positions, torch::Device device, int64_t first_query = 0);

/// The positions of each sequence that a rank has under context parallelism. False without that.
struct SequenceShare {
  int64_t length = 0;  ///< Of the whole sequence.
  std::array<Range, 2> chunks;
  std::array<Records, 2> records;  ///< Of the sequences up to the end of each chunk, which has the queries.

  explicit operator bool() const { return length > 0; }

  /// Those positions along a dimension that has all.
  torch::Tensor of(const torch::Tensor& whole, int64_t dimension = 1) const {
    if (!*this) return whole;
    const auto part = [&](const Range& chunk) { return whole.slice(dimension, chunk.begin, chunk.end); };
    return torch::cat({part(chunks[0]), part(chunks[1])}, dimension);
  }
};

}  // namespace deepscale
