#pragma once

#include <deque>
#include <map>

#include "trainer-image/runtime/parallel/mesh.h"

namespace deepscale {

/// Carries tensors one way along a pipeline, in order, and with virtual stages from its end round to its
/// start. Sending does not wait for the receiver, so two stages that send to each other cannot block.
class StageLink {
 public:
  /// Tensors with the same key have the same shape and type, which then travel only with the first. Without
  /// one they precede every tensor.
  using Key = std::optional<std::vector<int64_t>>;

  /// `direction` is 1 or -1. All stages make theirs together.
  StageLink(const Mesh& mesh, int direction);

  void send(const torch::Tensor& tensor, const Key& key);
  /// Lets the next tensor arrive behind other work, if its shape is known.
  void expect(const Key& key);
  torch::Tensor receive(const Key& key);
  /// Waits until all that was sent has left.
  void flush() { keep_at_most(0); }

 private:
  /// One end of the connection to a neighbour.
  struct Port {
    Group tensors;
    int peer = 0;   // in that group
    int stage = 0;  // the same rank's
    uint16_t count = 0;
    std::map<std::vector<int64_t>, std::vector<int64_t>> headers;  // by key
  };
  using Transfer = std::pair<torch::Tensor, Pending>;

  Port port_to(const Mesh& mesh, int step) const;
  int next_tag(Port& port) const { return 2 * port.count++ + (direction_ > 0 ? 0 : 1); }
  Transfer start_receiving(const std::vector<int64_t>& header);
  void keep_at_most(size_t sends);

  int direction_;
  torch::Device device_;
  size_t most_leaving_;
  Group on_host_;  // for headers, so that the host need not wait for a GPU to read one
  Port out_;
  Port in_;
  std::deque<std::vector<Transfer>> leaving_;  // each tensor, after any header
  std::optional<Transfer> arriving_;
};

}  // namespace deepscale
