#include "operator/policy/resizing.h"

#include <algorithm>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/recovery/resize.h"
#include "operator/policy/failure.h"
#include "operator/scheduler/placement.h"

namespace deepscale::op {
namespace {

// A pod that was deleted by hand frees its node within this time.
constexpr Seconds kVacatePatience{5};

int obtainable_nodes(const std::vector<const Pod*>& usable, const Observation& seen) {
  const JobSpec& spec = seen.job.spec;
  const auto placed =
      static_cast<int>(std::ranges::count_if(usable, [](const Pod* pod) { return !pod->node.empty(); }));
  if (placed >= spec.nodes || seen.is_refused()) return placed;
  if (spec.placement.mode == PlacementSpec::Mode::kPin) return placed + free_nodes(usable, seen);
  const bool is_full =
      std::ranges::any_of(usable, [&](const Pod* pod) { return pod->is_unschedulable(seen.now); });
  return is_full ? placed : spec.nodes;
}

}  // namespace

int next_size(const std::vector<const Pod*>& usable, const Observation& seen) {
  JobSpec spec = seen.job.spec;
  const JobStatus& status = seen.job.status;
  const bool has_trained =
      status.phase == Phase::kRecovering && status.placement && !status.recoveries.empty();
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
  return status.phase == Phase::kRecovering && status.placement && status.placement->nodes != size;
}

void record_resize(Decision& decision, const JobSpec& spec, int size) {
  JobStatus& status = decision.status;
  if (!is_resize(status, size) || status.recoveries.empty()) return;
  const Recovery fault = status.recoveries.back();
  if (cause_named(fault.cause) == Cause::kResized) return;
  add_recovery(status, Cause::kResized, fault.node, fault.time);
  decision.events.push_back(
      {size < spec.nodes ? reasons::kResizedBelowFull : reasons::kResized,
       formatted("going on with {} in place of {}", count_of(size, "node"), status.placement->nodes)});
}

std::optional<Verdict> resize_attempt(const JobSpec& spec, const JobStatus& status, const Spares& spares) {
  const int size = largest_size(spec, status.nodes + spares.ready).value_or(status.nodes);
  const bool grows = size > status.nodes && !spares.is_filling;
  if (!grows && status.nodes <= spec.nodes) return std::nullopt;
  return Verdict{Verdict::Kind::kSave,
                 formatted("it goes from {} to {}", count_of(status.nodes, "node"), size), Cause::kResized};
}

}  // namespace deepscale::op
