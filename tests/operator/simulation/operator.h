#pragma once

#include "tests/operator/simulation/cluster.h"

namespace deepscale::op::simulated {

/// How badly the operator is served, each as a percentage.
struct Adversity {
  int stale = 0;         ///< A change or an agent's answer is held back, for one more second.
  int failed_write = 0;  ///< Half of these are applied all the same.
  int crash = 0;         ///< After a write.
};

/// The real decision function and the real picture of the cluster, in a loop that behaves as the operator's
/// does.
class Operator {
 public:
  Operator(Cluster& cluster, Dice& dice) : cluster_(cluster), dice_(dice) {}

  void tick();

  Adversity adversity;
  std::string log;

 private:
  struct Known {
    Contact contact;
    std::optional<Time> silent_since;
    Time asked, state_changed, stepped;
  };
  /// What a crash loses.
  struct Memory {
    ClusterState state;
    std::map<std::string, Known> agents;
    Directive directive;
    std::map<std::string, NodeBackoff> backoffs;
  };

  void catch_up();
  void call_agents();
  /// Returns whether it wrote something, and may go on.
  bool decide();
  /// Returns whether the operator lives and knows that the write went through.
  bool write(const std::string& what, const std::function<bool()>& apply);

  Cluster& cluster_;
  Dice& dice_;
  std::optional<Memory> memory_;
  Time returns_at_;
};

}  // namespace deepscale::op::simulated
