#include "cli/topoviz/scene.h"

#include <algorithm>
#include <array>

#include "cli/topo/assign.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::topo {
namespace {

constexpr int kMostRows = 48;

using Tiles = std::map<std::string, Tile>;

Tile tile_of(const Host& host) {
  Tile tile{.name = host.node.name, .pods = host.workloads};
  const std::string objection = why_unavailable(host, {});
  if (host.is_busy()) tile.state = Tile::State::kBusy;
  if (!objection.empty()) {
    tile.state = Tile::State::kUnavailable;
    tile.facts.push_back(objection);
  }
  if (host.gpus() > 0)
    tile.facts.push_back(formatted("{} of {} in use", host.used_gpus(), count_of(host.gpus(), "GPU")));
  for (const char* label : {"node.kubernetes.io/instance-type", "topology.kubernetes.io/zone"}) {
    if (const auto value = host.node.labels.find(label)) tile.facts.emplace_back(*value);
  }
  return tile;
}

void mark_ranks(const Job& job, const Traffic& traffic, Tiles& tiles) {
  for (const std::string& node : job.spare_nodes) {
    if (tiles.contains(node)) tiles[node].state = Tile::State::kSpare;
  }
  for (int rank = static_cast<int>(job.nodes.size()) - 1; rank >= 0; --rank) {
    Tile& tile = tiles.at(job.nodes[rank]);
    tile.state = Tile::State::kRank;
    tile.rank = rank;
    tile.stage = traffic.nodes[rank].stage;
    if (tile.pods.empty()) tile.pods = {job.pods[rank]};  // it has ended
  }
}

void add_once(std::vector<int>& stages, int stage) {
  if (std::ranges::count(stages, stage) == 0) stages.push_back(stage);
}

/// `branches` are by domain.
void trace_edges(const Network& network, const Job& job, const Traffic& traffic,
                 std::vector<Branch>& branches) {
  for (const Edge& edge : traffic.edges) {
    const int from = network.domain_of(job.nodes[edge.from]);
    const int to = network.domain_of(job.nodes[edge.to]);
    const int summit = network.common_domain(from, to);
    const bool is_ring = edge.kind == Edge::Kind::kRing;
    if (is_ring && branches[summit].tier > 0) add_once(branches[summit].rings_turning, edge.stage);
    for (int at : {from, to}) {
      for (; at != summit; at = network.domains()[at].parent) {
        Branch& branch = branches[at];
        if (is_ring) add_once(branch.rings_leaving, edge.stage);
        if (is_ring) branch.ring_tier = std::max(branch.ring_tier, branches[summit].tier);
        if (!is_ring) ++branch.other_edges_leaving;
      }
    }
  }
}

void adopt(Branch& parent, Branch child) {
  parent.nodes += child.nodes;
  parent.free += child.free;
  parent.ranks += child.ranks;
  parent.children.push_back(std::move(child));
}

Branch grow(const Network& network, int at, std::vector<Branch>& branches, Tiles& tiles) {
  Branch branch = std::move(branches[at]);
  for (const std::string& node : network.domains()[at].nodes) {
    const Tile& tile = branch.tiles.emplace_back(std::move(tiles.at(node)));
    ++branch.nodes;
    branch.free += tile.state == Tile::State::kFree ? 1 : 0;
    branch.ranks += tile.state == Tile::State::kRank ? 1 : 0;
  }
  for (const int below : network.domains()[at].children) adopt(branch, grow(network, below, branches, tiles));
  return branch;
}

/// Puts the switches that hold no rank behind those that do, and under one entry.
void set_others_aside(Branch& branch) {
  const auto idle =
      std::ranges::stable_partition(branch.children, [](const Branch& child) { return child.ranks > 0; });
  Branch others{.id = {.name = formatted("{} others", idle.size())}, .tier = branch.tier};
  if (idle.size() > 1) {
    for (Branch& child : idle) adopt(others, std::move(child));
    branch.children.erase(idle.begin(), idle.end());
    branch.children.push_back(std::move(others));
  }
  for (Branch& child : branch.children) {
    if (child.ranks > 0) set_others_aside(child);
  }
}

/// Leaves `depth` levels open, with `only_job` just where there are ranks. Returns how many rows that makes.
int fold(Branch& branch, int depth, bool only_job) {
  branch.is_folded = !branch.children.empty() && (depth <= 0 || (only_job && branch.ranks == 0));
  int rows = branch.tiles.empty() ? 0 : 1;
  for (Branch& child : branch.children) rows += fold(child, depth - 1, only_job);
  return branch.is_folded ? 1 : rows;
}

void fold_to_fit(Branch& root) {
  const bool only_job = root.ranks > 0 && root.nodes > kMostNamed;
  if (only_job) set_others_aside(root);
  int depth = root.tier + 1;
  while (fold(root, depth, only_job) > kMostRows && depth > 1) --depth;
}

std::vector<Finding> findings_of(const Network& network, const std::vector<Route>& routes) {
  std::vector<Finding> findings;
  std::map<Edge::Kind, Route> worst;
  for (const Route& route : routes) {
    if (route.kind == Edge::Kind::kRing) {
      findings.push_back({route.name(), verdict(network, route), route.worst_tier(), route.stage});
      continue;
    }
    Route& known = worst.try_emplace(route.kind, route).first->second;
    if (route.worst_tier() > known.worst_tier()) known = route;
    if (route.worst_tier() < known.worst_tier()) continue;
    for (const int summit : route.summits) add_once(known.summits, summit);
  }
  std::ranges::stable_sort(findings, std::greater<>(), &Finding::tier);
  for (const auto& [kind, route] : worst) {
    findings.push_back({kind_name(kind), verdict(network, route), route.worst_tier()});
  }
  return findings;
}

void describe_job(Scene& scene, const Network& network, const Job& job) {
  const Evaluation evaluation = evaluate(network, job);
  scene.title = job.name;
  scene.summary = formatted("{}. Cost {}", job.shape.describe(), evaluation.present.cost);
  if (evaluation.best_order != job.nodes)
    scene.summary += formatted("; {} in a better order", evaluation.best_cost);
  scene.findings = findings_of(network, evaluation.routes);
  scene.job = evaluation_json(network, job, evaluation);
}

}  // namespace

const char* state_name(Tile::State state) {
  return std::array{"rank", "spare", "free", "busy", "unavailable"}.at(static_cast<size_t>(state));
}

std::vector<const Tile*> Branch::all_tiles() const {
  std::vector<const Tile*> all;
  all.reserve(nodes);
  for (const Tile& tile : tiles) all.push_back(&tile);
  for (const Branch& child : children) std::ranges::copy(child.all_tiles(), std::back_inserter(all));
  return all;
}

Scene compose(const Snapshot& cluster, const std::optional<Job>& job) {
  const Network& network = cluster.network;
  Tiles tiles;
  for (const auto& [name, host] : cluster.hosts) tiles[name] = tile_of(host);
  std::vector<Branch> branches;
  for (const Domain& domain : network.domains()) branches.push_back({domain.id, domain.tier});
  branches[0].id.name = "cluster";
  if (job) {
    const Traffic traffic = job->shape.traffic();
    mark_ranks(*job, traffic, tiles);
    trace_edges(network, *job, traffic, branches);
  }
  Scene scene{.title = "Cluster", .root = grow(network, 0, branches, tiles)};
  if (scene.root.tiles.empty() && scene.root.children.size() == 1) {
    Branch only = std::move(scene.root.children.front());
    scene.root = std::move(only);
  }
  fold_to_fit(scene.root);
  scene.summary = formatted("{}, {} free", count_of(scene.root.nodes, "node"), scene.root.free);
  if (branches.size() == 1) scene.summary += ". No topology labels were recognised; --levels names others";
  if (job) describe_job(scene, network, *job);
  return scene;
}

}  // namespace deepscale::topo
