#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "lib/training/host_group.h"
#include "trainer-image/runtime/comm/interruption.h"

namespace deepscale {

struct TreeOptions {
  c10::intrusive_ptr<c10d::Store> store;  ///< With keys that no other group uses.
  int rank;
  TreePlace place;
  std::string own_address;  ///< Where its children can reach it.
  std::chrono::milliseconds timeout;
  std::shared_ptr<Interruption> interruption;  ///< May be null.
};

/// A TCP connection to each neighbour. It returns once all ranks below have theirs. This and the links throw
/// PeerLost, and links that do so close, so that the loss of one rank soon reaches all.
std::shared_ptr<HostGroup::Links> connect_tree(const TreeOptions& options);

}  // namespace deepscale
