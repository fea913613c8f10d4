#include "lib/placement/network.h"

#include <algorithm>

#include "lib/base/natural_order.h"

namespace deepscale {
namespace {

bool in_tree_order(const Location& a, const Location& b) {
  const auto [left, right] = std::ranges::mismatch(a.path, b.path);
  if (left == a.path.end() && right == b.path.end()) return naturally_before(a.node, b.node);
  if (left == a.path.end() || right == b.path.end()) return left == a.path.end();
  return left->label != right->label ? left->label < right->label : naturally_before(left->name, right->name);
}

}  // namespace

Network::Network(std::vector<Location> locations) : domains_(1) {
  std::ranges::sort(locations, in_tree_order);
  int deepest = 1;
  for (const Location& location : locations) deepest = std::max<int>(deepest, location.path.size());
  domains_[0].tier = deepest;
  for (const Location& location : locations) {
    // Where the labels stop short of the leaf, assume as many tiers as the cluster has anywhere.
    int tier = location.reaches_leaf ? static_cast<int>(location.path.size()) : deepest;
    int at = 0;
    for (const Switch& step : location.path) {
      if (domains_[at].children.empty() || domains_[domains_[at].children.back()].id != step) {
        domains_[at].children.push_back(static_cast<int>(domains_.size()));
        domains_.push_back({step, at});
      }
      at = domains_[at].children.back();
      domains_[at].tier = std::max(domains_[at].tier, --tier);
    }
    domains_[at].nodes.push_back(location.node);
    domain_of_[location.node] = at;
  }
}

int Network::domain_of(const std::string& node) const {
  const auto found = domain_of_.find(node);
  return found == domain_of_.end() ? 0 : found->second;
}

int Network::common_domain(int a, int b) const {
  while (a != b) {
    int& later = a > b ? a : b;
    later = domains_[later].parent;
  }
  return a;
}

int Network::tiers(const std::string& a, const std::string& b) const {
  return a == b ? 0 : domains_[common_domain(domain_of(a), domain_of(b))].tier;
}

}  // namespace deepscale
