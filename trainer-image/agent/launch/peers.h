#pragma once

#include "lib/rpc/messages.h"
#include "trainer-image/agent/launch/launchers.h"

namespace deepscale::agent {

/// Tells when the ranks of all other nodes have ended. A node that does not answer counts as ended.
class PeerWatch {
 public:
  /// Asks the nodes in turn, from the one that was still running at the last call.
  bool have_all_ended(const Seat& seat) {
    for (; next_ < seat.nodes(); ++next_) {
      if (next_ == seat.node_rank) continue;
      const auto answer = rpc::call(seat.assignment.hosts[next_], seat.options.job, rpc::Inquiry{});
      if (!answer) continue;
      const auto status = answer->get<AgentStatus>();
      if (status.attempt == seat.assignment.attempt && status.state == AgentStatus::State::kRunning)
        return false;
    }
    return true;
  }

 private:
  int next_ = 0;
};

}  // namespace deepscale::agent
