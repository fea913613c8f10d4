#include "lib/placement/topology_tree.h"

#include <algorithm>
#include <utility>

#include "lib/base/natural_order.h"

namespace deepscale::solver {

TopologyTree::TopologyTree(const Network& network, const Traffic& traffic,
                           const std::vector<std::string>& free, std::vector<std::string> kept)
    : links(kept.size()), kept_assignment(kept.size(), -1), kept_(std::move(kept)) {
  double heaviest = 1;
  for (const Edge& edge : traffic.edges) heaviest = std::max(heaviest, edge.weight);
  for (const Edge& edge : traffic.edges) {
    links[edge.from].push_back({edge.to, edge.weight / heaviest});
    links[edge.to].push_back({edge.from, edge.weight / heaviest});
  }
  add_domains(network, free);
  tabulate_tiers();
}

void TopologyTree::add_domains(const Network& network, const std::vector<std::string>& free) {
  const auto& labelled = network.domains();
  std::vector<int> population(labelled.size());
  for (const auto* nodes : {&free, &std::as_const(kept_)}) {
    for (const std::string& node : *nodes) population[network.domain_of(node)] += node.empty() ? 0 : 1;
  }
  for (size_t at = labelled.size() - 1; at > 0; --at) population[labelled[at].parent] += population[at];

  // A domain with one node in play keeps no edge inside it, so the tree leaves it out.
  std::vector<int> in_tree(labelled.size());
  domains.push_back({.tier = labelled[0].tier});
  for (size_t at = 1; at < labelled.size(); ++at) {
    const int parent = in_tree[at] = in_tree[labelled[at].parent];
    if (population[at] < 2) continue;
    domains[parent].children.push_back(in_tree[at] = static_cast<int>(domains.size()));
    domains.push_back({parent, labelled[at].tier});
  }
  for (int rank = 0; rank < std::ssize(kept_); ++rank) {
    if (kept_[rank].empty()) open_ranks.push_back(rank);
    if (!kept_[rank].empty()) kept_assignment[rank] = in_tree[network.domain_of(kept_[rank])];
  }

  std::vector<std::vector<std::string>> members(domains.size());
  for (const std::string& node : free) members[in_tree[network.domain_of(node)]].push_back(node);
  for (int domain = 0; domain < std::ssize(domains); ++domain) {
    std::ranges::sort(members[domain], naturally_before);
    domains[domain].first_slot = static_cast<int>(slot_names_.size());
    domains[domain].own_slots = static_cast<int>(members[domain].size());
    for (int at = domain; at >= 0; at = domains[at].parent)
      domains[at].all_slots += domains[domain].own_slots;
    slot_names_.insert(slot_names_.end(), members[domain].begin(), members[domain].end());
    domain_of_slot.resize(slot_names_.size(), domain);
  }
  for (Domain& domain : domains) {
    std::ranges::stable_sort(domain.children, std::greater<>(),
                             [&](int at) { return domains[at].all_slots; });
  }
}

void TopologyTree::tabulate_tiers() {
  const size_t count = domains.size();
  std::vector<size_t> subtree(count, 1);
  for (size_t domain = count - 1; domain > 0; --domain) subtree[domains[domain].parent] += subtree[domain];
  tiers_.resize(count * count);
  for (size_t domain = 0; domain < count; ++domain) {
    // A domain is as far from everything as its parent is, except from what it holds.
    if (domain > 0) std::copy_n(&tiers_[domains[domain].parent * count], count, &tiers_[domain * count]);
    std::fill_n(&tiers_[domain * count + domain], subtree[domain], domains[domain].tier);
  }
}

double TopologyTree::score(const Assignment& assignment) const {
  double total = 0;
  for (int rank = 0; rank < std::ssize(assignment); ++rank)
    total += cost_at(rank, assignment[rank], assignment) / 2;
  std::vector<bool> is_used(domains.size());
  for (const int rank : open_ranks) {
    for (int at = assignment[rank]; at > 0 && !is_used[at]; at = domains[at].parent) {
      is_used[at] = true;
      total += domains[at].toll();
    }
  }
  return total;
}

std::vector<std::string> TopologyTree::names(const Assignment& assignment) const {
  std::vector<std::string> nodes = kept_;
  std::vector<int> taken(domains.size());
  for (const int rank : open_ranks) {
    nodes[rank] = slot_names_[domains[assignment[rank]].first_slot + taken[assignment[rank]]++];
  }
  return nodes;
}

}  // namespace deepscale::solver
