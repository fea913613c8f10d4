#pragma once

#include "lib/rpc/messages.h"
#include "trainer-image/agent/launch/launchers.h"

namespace deepscale::agent {

/// Tells when the ranks of all other nodes have ended. A node that does not answer counts as ended.
class PeerWatch {
 public:
  /// Asks the nodes in turn, from the one that was still running at the last call.
  bool have_all_ended(const NodeContext& node) {
    for (; next_ < node.nodes(); ++next_) {
      if (next_ == node.node_rank) continue;
      const auto status =
          rpc::status_in(rpc::call(node.assignment.hosts[next_], node.options.job, rpc::Inquiry{}));
      if (status && status->attempt == node.assignment.attempt &&
          status->state == AgentStatus::State::kRunning)
        return false;
    }
    return true;
  }

 private:
  int next_ = 0;
};

}  // namespace deepscale::agent
