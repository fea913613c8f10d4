#pragma once

#include <string>
#include <vector>

#include "lib/placement/network.h"
#include "lib/training/grid.h"

namespace deepscale {

/// The traffic from one of a job's nodes to another, which are named by their node ranks.
struct Edge {
  enum class Kind { kRing, kPipeline, kTensor, kContext };

  Kind kind;
  int stage;  ///< Of the sender.
  int from;
  int to;
  double weight;  ///< Its bytes over those of a ring edge.

  auto operator<=>(const Edge&) const = default;
};

/// Who talks to whom in a job.
struct Traffic {
  std::vector<Coordinates>
      nodes;  ///< By node rank: where the node's first rank is, with its replica as `data`.
  std::vector<Edge> edges;
};

/// Joins each rank to the next of its data-parallel ring, of its pipeline, and of its tensor and context
/// groups. Virtual stages close the pipeline to a ring. Edges inside a node are left out, and those of one
/// kind and stage between the same two nodes count as one. The layout's ranks must fill whole nodes.
Traffic traffic_of(const Layout& layout, int slots_per_node, double pipeline_weight);

struct PlacementCost {
  double cost = 0;     ///< The sum over the edges of weight times tiers climbed.
  int worst_tier = 0;  ///< The most tiers that an edge climbs.
};

/// `nodes` are in rank order.
PlacementCost cost_of(const Network& network, const std::vector<Edge>& edges,
                      const std::vector<std::string>& nodes);

}  // namespace deepscale
