#include "lib/placement/placement.h"

#include <algorithm>
#include <utility>

#include "lib/placement/search.h"
#include "lib/placement/tiling.h"

namespace deepscale {
namespace {

using Names = std::vector<std::string>;

/// `effort` is this pool's share of the steps that a placement may take.
Names choose_in_pool(const Network& network, const Traffic& traffic, const Names& free, const Names& kept,
                     double effort) {
  const solver::TopologyTree tree(network, traffic, free, kept);
  const bool is_fresh = tree.open_ranks.size() == kept.size();
  solver::Assignment assignment =
      is_fresh ? solver::tile(tree, traffic.nodes) : solver::assign_greedily(tree);
  assignment = solver::anneal(tree, assignment, effort);
  Names chosen = tree.names(solver::exhaust(tree, assignment, effort));
  if (is_fresh || tree.open_ranks.size() == 1) return chosen;

  // The kept ranks may be the first part of a placement that was cut short, which is then completed.
  Names all = free;
  std::ranges::remove_copy(kept, std::back_inserter(all), "");
  const Names afresh = choose_in_pool(network, traffic, all, Names(kept.size()), effort);
  const bool agrees = std::ranges::equal(
      kept, afresh, [](const auto& old, const auto& now) { return old.empty() || old == now; });
  const auto cost = [&](const Names& nodes) { return cost_of(network, traffic.edges, nodes).cost; };
  return agrees && cost(afresh) <= cost(chosen) ? afresh : chosen;
}

void take_preferred(const Network& network, const Traffic& traffic, const Names& kept,
                    const std::string& preferred, Names& chosen) {
  if (std::ranges::count(chosen, preferred) > 0) return;
  const double cost = cost_of(network, traffic.edges, chosen).cost;
  for (size_t rank = 0; rank < chosen.size(); ++rank) {
    if (!kept[rank].empty()) continue;
    std::string other = std::exchange(chosen[rank], preferred);
    if (cost_of(network, traffic.edges, chosen).cost <= cost) return;
    chosen[rank] = std::move(other);
  }
}

}  // namespace

Names choose_nodes(const Network& network, const Traffic& traffic, const Vacancies& vacancies) {
  const Names kept = vacancies.kept.empty() ? Names(traffic.nodes.size()) : vacancies.kept;
  const size_t wanted = std::ranges::count(kept, "");
  if (wanted == 0) return vacancies.kept;
  std::vector<const Names*> pools;
  for (const auto& [name, pool] : vacancies.pools) {
    if (pool.size() >= wanted) pools.push_back(&pool);
  }
  std::ranges::stable_sort(pools, {}, [](const Names* pool) { return pool->size(); });

  Names best;
  double best_cost = 0;
  for (const Names* pool : pools) {
    Names chosen = choose_in_pool(network, traffic, *pool, kept, 1.0 / pools.size());
    if (std::ranges::count(*pool, vacancies.preferred) > 0) {
      take_preferred(network, traffic, kept, vacancies.preferred, chosen);
    }
    const double cost = cost_of(network, traffic.edges, chosen).cost;
    if (best.empty() || cost < best_cost) {
      best = std::move(chosen);
      best_cost = cost;
    }
    if (best_cost == 0) break;
  }
  return best;
}

}  // namespace deepscale
