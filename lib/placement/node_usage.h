#pragma once

#include <map>
#include <string>

#include "lib/placement/placement.h"

namespace deepscale {

/// Sorts nodes into the pools that a job may use, and tallies why it cannot use the others.
class NodeUsage {
 public:
  /// With `within`, a label, each domain of that level is a pool; without, there is one. A job that already
  /// has nodes names their domain as `home`.
  explicit NodeUsage(std::string within, std::string home = "")
      : within_(std::move(within)), home_(std::move(home)) {}

  /// `objection` is empty for a node that is free for the job, and else reads like "not ready".
  void count(const Node& node, const Location& location, const std::string& objection);

  const Pools& pools() const { return pools_; }
  size_t largest_pool() const;
  bool has_room_for(size_t nodes) const { return largest_pool() >= nodes; }

  /// "needs 4 nodes with 8 GPUs, 3 are free. Of the others: 2 cordoned".
  std::string shortage(size_t wanted, std::string_view noun, int gpus_per_node) const;

 private:
  std::string within_;
  std::string home_;
  Pools pools_;
  std::map<std::string, int> objections_;
};

}  // namespace deepscale
