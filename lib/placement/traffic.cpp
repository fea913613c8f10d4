#include "lib/placement/traffic.h"

#include <algorithm>
#include <cmath>

namespace deepscale {
namespace {

// Over the heavier of the other two kinds. A tensor group exchanges activations in every layer, and waits.
constexpr double kTensorFactor = 10;

}  // namespace

Traffic traffic_of(const Layout& layout, int slots_per_node, double pipeline_weight) {
  Traffic traffic;
  const double tensor_weight = kTensorFactor * std::max(1.0, pipeline_weight);
  for (int node = 0; node < layout.ranks() / slots_per_node; ++node) {
    traffic.nodes.push_back(coordinates_of(layout, node * slots_per_node));
    std::vector<Edge> edges;
    for (int slot = 0; slot < slots_per_node; ++slot) {
      const Coordinates at = coordinates_of(layout, node * slots_per_node + slot);
      const auto join = [&](Edge::Kind kind, const Coordinates& peer, double weight) {
        const Edge edge{kind, at.stage, node, rank_at(layout, peer) / slots_per_node, weight};
        if (edge.to != node && std::ranges::count(edges, edge) == 0) edges.push_back(edge);
      };
      join(Edge::Kind::kRing, {at.tensor, (at.data + 1) % layout.data, at.stage}, 1);
      join(Edge::Kind::kTensor, {(at.tensor + 1) % layout.tensor, at.data, at.stage}, tensor_weight);
      if (at.stage + 1 < layout.pipeline) {
        join(Edge::Kind::kPipeline, {at.tensor, at.data, at.stage + 1}, pipeline_weight);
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
