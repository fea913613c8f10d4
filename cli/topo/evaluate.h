#pragma once

#include "cli/topo/job.h"

namespace deepscale::topo {

/// The edges of one kind that leave the nodes of one stage.
struct Route {
  Edge::Kind kind;
  int stage = 0;
  std::vector<int> edges_by_tier;  ///< Up to the highest tier that one climbs.
  double cost = 0;
  std::vector<int> summits;  ///< The domains in which the highest edges turn.
  int next_stage = 0;

  int worst_tier() const { return static_cast<int>(edges_by_tier.size()) - 1; }
  /// "ring 0", "pipeline 0>1".
  std::string name() const;
};

const char* kind_name(Edge::Kind kind);

/// Rings first, then pipelines, tensor groups and context groups.
std::vector<Route> routes_of(const Network& network, const Job& job);

/// "stays under rack-1", "crosses spine-0".
std::string verdict(const Network& network, const Route& route);

struct Evaluation {
  std::vector<Route> routes;
  PlacementCost present;
  double best_cost = 0;  ///< Of the same nodes in `best_order`, which is never worse than the present one.
  std::vector<std::string> best_order;
};

Evaluation evaluate(const Network& network, const Job& job);

/// A table of the routes.
std::string routes_text(const Network& network, const std::vector<Route>& routes);
std::string evaluation_text(const Network& network, const Job& job, const Evaluation& evaluation);
Json evaluation_json(const Network& network, const Job& job, const Evaluation& evaluation);

}  // namespace deepscale::topo
