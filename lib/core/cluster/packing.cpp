#include "core/cluster/packing.h"

#include <algorithm>
#include <span>
#include <tuple>

namespace deepscale {
namespace {

/// The free nodes of one domain: a run in the list that is sorted by location.
using Domain = std::span<const Location>;

bool by_location(const Location& a, const Location& b) {
  return std::tie(a.domains, a.node) < std::tie(b.domains, b.node);
}

/// The domains one level below `depth`. A node with no label there is a domain by itself.
std::vector<Domain> children_of(Domain domain, size_t depth) {
  std::vector<Domain> children;
  while (!domain.empty()) {
    size_t size = 1;
    while (size < domain.size() && shared_domains(domain.front(), domain[size]) > depth) ++size;
    children.push_back(domain.first(size));
    domain = domain.subspan(size);
  }
  return children;
}

struct Fit {
  Domain domain;
  size_t depth;
};

Fit narrowest_fit(Domain domain, size_t depth, size_t count) {
  Fit best{domain, depth};
  if (domain.size() == 1 && domain.front().domains.size() <= depth) return best;
  for (const Domain child : children_of(domain, depth)) {
    if (child.size() < count || child.front().domains.size() <= depth) continue;
    const Fit fit = narrowest_fit(child, depth + 1, count);
    if (fit.depth > best.depth || (fit.depth == best.depth && fit.domain.size() < best.domain.size()))
      best = fit;
  }
  return best;
}

/// Takes the largest children whole until one can hold the rest, then the smallest that can.
void take(Domain domain, size_t depth, size_t count, std::vector<std::string>& chosen) {
  if (count == domain.size()) {
    for (const Location& location : domain) chosen.push_back(location.node);
    return;
  }
  std::vector<Domain> children = children_of(domain, depth);
  std::ranges::stable_sort(children, std::greater<>(), &Domain::size);
  auto next = children.begin();
  for (; next->size() < count; ++next) {
    take(*next, depth + 1, next->size(), chosen);
    count -= next->size();
  }
  auto tightest = next;
  for (; next != children.end() && next->size() >= count; ++next) {
    if (next->size() < tightest->size()) tightest = next;
  }
  take(*tightest, depth + 1, count, chosen);
}

const Location& nearest_placed(const std::vector<std::optional<Location>>& ranks, size_t rank,
                               size_t stride) {
  while (!ranks[rank]) rank = (rank + stride) % ranks.size();
  return *ranks[rank];
}

}  // namespace

std::vector<std::string> pack(std::vector<Location> free, size_t count) {
  std::vector<std::string> chosen;
  if (count == 0 || free.size() < count) return chosen;
  std::ranges::sort(free, by_location);
  const Fit fit = narrowest_fit(free, 0, count);
  take(fit.domain, fit.depth, count, chosen);
  return chosen;
}

std::vector<std::string> fill_gaps(std::vector<std::optional<Location>> ranks, std::vector<Location> free,
                                   const std::string& preferred) {
  const size_t gaps = std::ranges::count_if(ranks, [](const auto& rank) { return !rank; });
  if (gaps == ranks.size()) return pack(std::move(free), gaps);
  if (free.size() < gaps) return {};
  std::ranges::sort(free, {}, &Location::node);
  std::vector<std::string> nodes;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (!ranks[rank]) {
      const Location& before = nearest_placed(ranks, rank, ranks.size() - 1);
      const Location& after = nearest_placed(ranks, rank, 1);
      const auto best = std::ranges::max_element(free, {}, [&](const Location& location) {
        return std::pair(shared_domains(location, before) + shared_domains(location, after),
                         location.node == preferred);
      });
      ranks[rank] = *best;
      free.erase(best);
    }
    nodes.push_back(ranks[rank]->node);
  }
  return nodes;
}

}  // namespace deepscale
