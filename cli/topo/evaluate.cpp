#include "cli/topo/evaluate.h"

#include <algorithm>
#include <array>

#include "lib/base/format.h"
#include "lib/base/printable.h"
#include "lib/base/text.h"
#include "lib/placement/placement.h"
#include "lib/training/fit.h"

namespace deepscale::topo {
namespace {

constexpr std::array kKindNames = {"ring", "pipeline", "tensor", "context"};

}  // namespace

const char* kind_name(Edge::Kind kind) { return kKindNames.at(static_cast<size_t>(kind)); }

std::string Route::name() const {
  const std::string next = kind == Edge::Kind::kPipeline ? formatted(">{}", next_stage) : "";
  return formatted("{} {}{}", kind_name(kind), stage, next);
}

std::vector<Route> routes_of(const Network& network, const Job& job) {
  std::map<std::pair<Edge::Kind, int>, std::vector<Edge>> groups;
  for (const Edge& edge : job.shape.traffic().edges) groups[{edge.kind, edge.stage}].push_back(edge);
  std::vector<Route> routes;
  for (const auto& [key, edges] : groups) {
    const PlacementCost total = cost_of(network, edges, job.nodes);
    Route route{key.first, key.second, std::vector<int>(total.worst_tier + 1), total.cost};
    route.next_stage = (route.stage + 1) % job.shape.layout.pipeline;
    for (const Edge& edge : edges) {
      const std::string& from = job.nodes[edge.from];
      const std::string& to = job.nodes[edge.to];
      const int tiers = network.tiers(from, to);
      const int summit = network.common_domain(network.domain_of(from), network.domain_of(to));
      ++route.edges_by_tier[tiers];
      if (tiers == total.worst_tier && std::ranges::count(route.summits, summit) == 0)
        route.summits.push_back(summit);
    }
    routes.push_back(std::move(route));
  }
  return routes;
}

std::string verdict(const Network& network, const Route& route) {
  if (route.summits.front() == 0) return "crosses the whole network";
  const std::string name = shorten(network.domains()[route.summits.front()].id.name, 63);
  const size_t others = route.summits.size() - 1;
  return formatted("{} {}{}", route.worst_tier() == 0 ? "stays under" : "crosses", name,
                   others == 0 ? "" : formatted(" and {} more", others));
}

Evaluation evaluate(const Network& network, const Job& job) {
  const Traffic traffic = job.shape.traffic();
  const PlacementCost present = cost_of(network, traffic.edges, job.nodes);
  const std::vector<std::string> order = choose_nodes(network, traffic, {.pools = {{"", job.nodes}}});
  const double cost = cost_of(network, traffic.edges, order).cost;
  return {routes_of(network, job), present, std::min(cost, present.cost),
          cost < present.cost ? order : job.nodes};
}

std::string routes_text(const Network& network, const std::vector<Route>& routes) {
  if (routes.empty()) return "";
  const int worst = std::ranges::max(routes, {}, &Route::worst_tier).worst_tier();
  std::string text = formatted("{:<16}", "edges at tier");
  for (int tier = 0; tier <= worst; ++tier) text += formatted("{:>6}", tier);
  text += "      cost\n";
  for (const Route& route : routes) {
    text += formatted("{:<16}", route.name());
    for (int tier = 0; tier <= worst; ++tier) {
      text += formatted("{:>6}", tier <= route.worst_tier() ? route.edges_by_tier[tier] : 0);
    }
    text += formatted("{:>10}  {}\n", route.cost, printable(verdict(network, route)));
  }
  return text + "\n";
}

std::string evaluation_text(const Network& network, const Job& job, const Evaluation& evaluation) {
  std::string text = formatted("{} on {}\n\n{}cost {}, worst tier {}\n", printable(job.name),
                               job.shape.describe(), routes_text(network, evaluation.routes),
                               evaluation.present.cost, evaluation.present.worst_tier);
  if (evaluation.best_order == job.nodes) return text + "no better order of these nodes was found\n";
  return text + formatted("the same nodes would cost {} in a better order, which -o json lists\n",
                          evaluation.best_cost);
}

Json evaluation_json(const Network& network, const Job& job, const Evaluation& evaluation) {
  Json routes = Json::array();
  for (const Route& route : evaluation.routes) {
    routes.push_back({{"name", route.name()},
                      {"kind", kind_name(route.kind)},
                      {"stage", route.stage},
                      {"edgesByTier", route.edges_by_tier},
                      {"worstTier", route.worst_tier()},
                      {"cost", route.cost},
                      {"verdict", verdict(network, route)}});
  }
  Json degrees = parallelism_of(job.shape.layout);
  degrees.erase("expert");
  degrees["data"] = job.shape.layout.data;
  return {{"name", job.name},
          {"layout", degrees},
          {"nodes", job.nodes},
          {"pods", job.pods},
          {"routes", routes},
          {"cost", evaluation.present.cost},
          {"worstTier", evaluation.present.worst_tier},
          {"bestCost", evaluation.best_cost},
          {"bestOrder", evaluation.best_order}};
}

}  // namespace deepscale::topo
