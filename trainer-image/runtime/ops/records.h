#pragma once

#include <torch/types.h>

namespace deepscale {

/// Where the records lie that share the samples of a micro-batch. False where each sample is one record.
struct Records {
  torch::Tensor starts;  ///< int32 [batch, sequence]: where in its sample each position's record begins.
  torch::Tensor starts_on_host;
  torch::Tensor bounds;  ///< int32: between the records of all samples laid end to end, with both ends.
  int64_t longest = 0;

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
Records find_records(const torch::Tensor& positions, torch::Device device);

}  // namespace deepscale
