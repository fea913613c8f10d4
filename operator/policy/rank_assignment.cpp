#include "operator/policy/rank_assignment.h"

#include <algorithm>

#include "lib/recovery/resize.h"
#include "operator/policy/diagnose.h"
#include "operator/policy/moves.h"
#include "operator/policy/place.h"

namespace deepscale::op {
namespace {

// A pod that was deleted by hand frees its node within this time.
constexpr Seconds kVacatePatience{5};

int obtainable_nodes(const std::vector<const Pod*>& usable, const Observation& seen) {
  const JobSpec& spec = seen.job.spec;
  const auto placed =
      static_cast<int>(std::ranges::count_if(usable, [](const Pod* pod) { return !pod->node.empty(); }));
  if (placed >= spec.nodes || (seen.refusal && seen.refusal->is_fresh(seen.now))) return placed;
  if (spec.placement.mode == PlacementSpec::Mode::kPin) return placed + free_nodes(usable, seen);
  const bool is_full =
      std::ranges::any_of(usable, [&](const Pod* pod) { return finds_no_node(*pod, seen.now); });
  return is_full ? placed : spec.nodes;
}

/// Seats the pods where their names say if it can, so that the names of those to come are free.
void seat_provisionally(std::vector<const Pod*>& ranks, const std::vector<const Pod*>& pods) {
  std::vector<const Pod*> others;
  for (const Pod* pod : pods) {
    const int rank = pod->planned_rank;
    if (rank >= 0 && rank < std::ssize(ranks) && ranks[rank] == nullptr) {
      ranks[rank] = pod;
    } else {
      others.push_back(pod);
    }
  }
  for (const Pod*& seat : ranks) {
    if (seat != nullptr || others.empty()) continue;
    seat = others.back();
    others.pop_back();
  }
}

}  // namespace

int next_size(const std::vector<const Pod*>& usable, const Observation& seen) {
  JobSpec spec = seen.job.spec;
  const JobStatus& status = seen.job.status;
  const bool has_trained = status.phase == Phase::kRecovering && status.placement &&
                           status.placement->nodes > 0 && !status.recoveries.empty();
  // After an edit that raised the size, the one that it has trained on stays good enough.
  if (has_trained) spec.min_nodes = std::min(spec.min_nodes, status.placement->nodes);
  if (spec.min_nodes == spec.nodes) return spec.nodes;
  int nodes = obtainable_nodes(usable, seen);
  if (has_trained) {
    // It does not wait for a pod in order to grow, since it can do that later while it trains.
    const auto ready = static_cast<int>(
        std::ranges::count_if(usable, [&](const Pod* pod) { return pod->state == Pod::State::kRunning; }));
    nodes = std::min(nodes, std::max(ready, status.placement->nodes));
    const Recovery& fault = status.recoveries.back();
    if (cause_named(fault.cause) == Cause::kEvicted && seen.now < fault.time + kVacatePatience) {
      nodes = std::max(nodes, status.placement->nodes);
    }
  }
  return largest_size(spec, nodes).value_or(smallest_size(spec));
}

bool is_resize(const JobStatus& status, int size) {
  return status.phase == Phase::kRecovering && status.placement && status.placement->nodes > 0 &&
         status.placement->nodes != size;
}

std::vector<const Pod*> assign_ranks(const std::vector<const Pod*>& usable, int size,
                                     const Observation& seen) {
  const bool keeps_ranks = !is_resize(seen.job.status, size);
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
    return is_ready(*pod, seen) ? 0 : pod->state == Pod::State::kRunning ? 1 : pod->node.empty() ? 3 : 2;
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
  seat_provisionally(ranks, loose);
  return ranks;
}

}  // namespace deepscale::op
