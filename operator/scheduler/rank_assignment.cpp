#include "operator/scheduler/rank_assignment.h"

#include <algorithm>

#include "operator/scheduler/placement.h"

namespace deepscale::op {
namespace {

/// Gives the pods the ranks in their names if it can, so that the names of those to come are free.
void rank_provisionally(std::vector<const Pod*>& ranks, const std::vector<const Pod*>& pods) {
  std::vector<const Pod*> others;
  for (const Pod* pod : pods) {
    const int rank = pod->planned_rank;
    if (rank >= 0 && rank < std::ssize(ranks) && ranks[rank] == nullptr) {
      ranks[rank] = pod;
    } else {
      others.push_back(pod);
    }
  }
  for (const Pod*& slot : ranks) {
    if (slot != nullptr || others.empty()) continue;
    slot = others.back();
    others.pop_back();
  }
}

}  // namespace

std::vector<const Pod*> assign_ranks(const std::vector<const Pod*>& usable, int size, bool keeps_ranks,
                                     const Observation& seen) {
  std::vector<const Pod*> ranks(size);
  std::vector<const Pod*> loose;
  for (const Pod* pod : usable) {
    if (keeps_ranks && pod->rank >= 0 && pod->rank < size && ranks[pod->rank] == nullptr) {
      ranks[pod->rank] = pod;
    } else {
      loose.push_back(pod);
    }
  }
  // The best kind of candidate that there are enough of: ready, running, or at least on a node.
  const auto standing = [&](const Pod* pod) {
    return seen.is_ready(*pod) ? 0 : pod->state == Pod::State::kRunning ? 1 : pod->node.empty() ? 3 : 2;
  };
  std::ranges::stable_sort(loose, {}, standing);
  const size_t vacant = std::ranges::count(ranks, nullptr);
  if (vacant == 0) return ranks;
  if (loose.size() >= vacant && !loose[vacant - 1]->node.empty()) {
    std::erase_if(loose,
                  [&, least = standing(loose[vacant - 1])](const Pod* pod) { return standing(pod) > least; });
    return fill_ranks(std::move(ranks), loose, seen);
  }
  loose.resize(std::min(loose.size(), vacant));
  rank_provisionally(ranks, loose);
  return ranks;
}

}  // namespace deepscale::op
