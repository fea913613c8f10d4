#include "lib/placement/traffic.h"

#include <algorithm>
#include <cmath>

namespace deepscale {
namespace {

// Over the heavier of the other two kinds. A tensor group exchanges activations in every layer, and waits.
constexpr double kTensorFactor = 10;
// A context group waits in every layer too, but only for the keys and values.
constexpr double kContextFactor = 3;

}  // namespace

Traffic traffic_of(const Layout& layout, int slots_per_node, double pipeline_weight) {
  Traffic traffic;
  const double heavier = std::max(1.0, pipeline_weight);
  for (int node = 0; node < layout.ranks() / slots_per_node; ++node) {
    const Coordinates first = coordinates_of(layout, node * slots_per_node);
    traffic.nodes.push_back({first.tensor, replica_at(layout, first), first.stage});
    std::vector<Edge> edges;
    for (int slot = 0; slot < slots_per_node; ++slot) {
      const Coordinates at = coordinates_of(layout, node * slots_per_node + slot);
      const auto join = [&](Edge::Kind kind, int peer, double weight) {
        const Edge edge{kind, at.stage, node, peer / slots_per_node, weight};
        if (edge.to != node && std::ranges::count(edges, edge) == 0) edges.push_back(edge);
      };
      const auto next_in = [&](int Coordinates::* axis, int size) {
        Coordinates peer = at;
        peer.*axis = (at.*axis + 1) % size;
        return rank_at(layout, peer);
      };
      const int next_replica = (replica_at(layout, at) + 1) % layout.replicas();
      join(Edge::Kind::kRing, rank_of_replica(layout, at.tensor, next_replica, at.stage), 1);
      join(Edge::Kind::kTensor, next_in(&Coordinates::tensor, layout.tensor), kTensorFactor * heavier);
      join(Edge::Kind::kContext, next_in(&Coordinates::context, layout.context), kContextFactor * heavier);
      const int hops = layout.virtual_stages - (at.stage + 1 < layout.pipeline ? 0 : 1);
      if (hops > 0) {
        join(Edge::Kind::kPipeline, next_in(&Coordinates::stage, layout.pipeline),
             pipeline_weight * (1.0 * hops / layout.virtual_stages));
      }
    }
    traffic.edges.insert(traffic.edges.end(), edges.begin(), edges.end());
  }
  return traffic;
}

PlacementCost cost_of(const Network& network, const std::vector<Edge>& edges,
                      const std::vector<std::string>& nodes) {
  PlacementCost total;
  for (const Edge& edge : edges) {
    const int tiers = network.tiers(nodes[edge.from], nodes[edge.to]);
    total.cost += edge.weight * tiers;
    total.worst_tier = std::max(total.worst_tier, tiers);
  }
  // Ten edges of 0.1 cost 1, in whatever order they were added.
  total.cost = std::round(total.cost * 1e9) / 1e9;
  return total;
}

}  // namespace deepscale
