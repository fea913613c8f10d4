#pragma once

#include <torch/types.h>

#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "deepscale/distributed/environment.h"
#include "deepscale/distributed/rendezvous.h"

namespace deepscale {

/// Ranks that compute together. All must make the same calls in the same order. A call that fails throws
/// PeerLost; a group of one opens no socket.
class Group {
 public:
  /// Meets the job's other ranks. Tensors on a GPU travel by NCCL, and everything else by Gloo.
  Group(const RankEnvironment& place, torch::Device device);

  int rank() const { return rank_; }
  int size() const { return size_; }

  /// Starts replacing `tensor` by its sum over the ranks. It holds the sum after `finish_sums`.
  void start_sum(const torch::Tensor& tensor);
  void finish_sums();

  /// Every rank's values, in rank order. All give the same number of them.
  std::vector<std::vector<double>> gather(const std::vector<double>& values);
  std::vector<std::string> gather(const std::string& text);

  /// Rank 0's value.
  int64_t broadcast(int64_t value);

 private:
  torch::Tensor gather_rows(const torch::Tensor& row);

  int rank_;
  int size_;
  c10::intrusive_ptr<c10d::Backend> host_backend_;
  c10::intrusive_ptr<c10d::Backend> device_backend_;
  std::vector<c10::intrusive_ptr<c10d::Work>> sums_;
};

}  // namespace deepscale
