#pragma once

#include <deque>

#include "trainer-image/runtime/comm/group.h"

namespace deepscale {

/// Carries tensors one way along a pipeline, in order. Sending does not wait for the receiver, so two stages
/// that send to each other cannot block.
class StageLink {
 public:
  /// `direction` is 1 or -1. A tensor's shape travels through `on_host`, a group of the same ranks, so that
  /// the host need not wait for a GPU to learn it. All stages make theirs together.
  StageLink(Group pipeline, Group on_host, int direction, torch::Device device);

  void send(const torch::Tensor& tensor);
  torch::Tensor receive();
  /// Waits until all that was sent has left.
  void flush() { keep_at_most(0); }

 private:
  void keep_at_most(size_t sends);

  Group pipeline_;
  Group on_host_;
  int direction_;
  torch::Device device_;
  uint16_t sent_ = 0;  // these wrap around, and serve as tags
  uint16_t received_ = 0;
  std::deque<std::pair<torch::Tensor, Pending>> leaving_;
};

}  // namespace deepscale
