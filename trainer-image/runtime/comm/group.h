#pragma once

#include <torch/types.h>

#include <string>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <vector>

#include "trainer-image/runtime/comm/interruption.h"
#include "trainer-image/runtime/comm/rendezvous.h"
#include "trainer-image/runtime/comm/wait_meter.h"

namespace deepscale {

/// What attends a group's waits. Either may be null.
struct Waiting {
  std::shared_ptr<WaitMeter> meter;
  std::shared_ptr<Interruption> interruption;
};

/// A transfer that has been started. Its tensors must be left alone until `wait` has returned.
class Pending {
 public:
  Pending() = default;
  explicit Pending(c10::intrusive_ptr<c10d::Work> work, Waiting waiting = {})
      : works_{std::move(work)}, waiting_(std::move(waiting)) {}

  /// Makes `wait` wait for that too.
  void add(const Pending& other);

  /// On a GPU it is the compute stream that waits, not the caller. Throws PeerLost.
  void wait();

 private:
  std::vector<c10::intrusive_ptr<c10d::Work>> works_;
  Waiting waiting_;
};

/// Ranks that compute together. All must make the same calls in the same order, with contiguous tensors on
/// the group's device. A call that fails throws PeerLost. Copies share their connections.
class Group {
 public:
  /// A group of one, whose collectives do nothing.
  Group() = default;
  Group(c10::intrusive_ptr<c10d::Backend> backend, torch::Device device, Waiting waiting = {});

  int rank() const { return backend_ ? backend_->getRank() : 0; }
  int size() const { return backend_ ? backend_->getSize() : 1; }

  /// This rank's one of `size` equal parts along the first dimension.
  torch::Tensor own_shard(const torch::Tensor& tensor) const;

  // These work in place.
  [[nodiscard]] Pending all_reduce(const torch::Tensor& tensor) const;
  [[nodiscard]] Pending all_reduce_max(const torch::Tensor& tensor) const;
  /// Only each rank's own part need hold the sum afterwards.
  [[nodiscard]] Pending reduce_scatter(const torch::Tensor& tensor) const;
  /// Fills the other ranks' parts with what each of them has in its own.
  [[nodiscard]] Pending all_gather(const torch::Tensor& tensor) const;
  [[nodiscard]] Pending broadcast(const torch::Tensor& tensor) const;

  /// Sends `sent[i]` consecutive rows to rank i, and returns those that come, `received[i]` from rank i.
  torch::Tensor all_to_all(const torch::Tensor& rows, std::vector<int64_t> sent,
                           std::vector<int64_t> received) const;

  /// A send meets the receive with the same tag.
  [[nodiscard]] Pending send(const torch::Tensor& tensor, int to, int tag) const;
  [[nodiscard]] Pending receive(const torch::Tensor& tensor, int from, int tag) const;

 private:
  Pending start(const torch::Tensor& tensor,
                const std::function<c10::intrusive_ptr<c10d::Work>(std::vector<torch::Tensor>&)>& call) const;
  Pending reduce(const torch::Tensor& tensor, const c10d::ReduceOp& operation) const;

  c10::intrusive_ptr<c10d::Backend> backend_;
  torch::Device device_ = torch::kCPU;
  Waiting waiting_;
};

/// Calls `call`, and turns what c10d throws into PeerLost.
void blaming_peers(const std::function<void()>& call);

}  // namespace deepscale
