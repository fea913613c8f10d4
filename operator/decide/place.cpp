#include "operator/decide/place.h"

#include "core/cluster/packing.h"
#include "core/format.h"
#include "core/text.h"

namespace deepscale::op {
namespace {

/// The nodes that are closed to this job for reasons of its own.
std::map<std::string, std::string> closed_nodes(const Observation& seen) {
  std::map<std::string, std::string> closed;
  for (const auto& [node, shun] : seen.shunned) {
    if (shun.until > seen.now) closed[node] = formatted("that did not take its pod ({})", shun.reason);
  }
  // A lost node still looks Ready for most of a minute, but the pod that it cannot confirm as deleted marks
  // it.
  for (const Pod& pod : seen.pods) {
    if (pod.job_uid != seen.job.uid || pod.is_gone || pod.is_over) continue;
    closed[pod.node] = pod.deadline ? "with a pod that was given up" : "";
  }
  return closed;
}

std::string describe_shortage(const JobSpec& spec, size_t wanted, size_t free,
                              const std::map<std::string, int>& reasons) {
  std::string text = "needs " + count_of(static_cast<int64_t>(wanted),
                                         std::cmp_less(wanted, spec.nodes) ? "more node" : "node");
  if (spec.gpus_per_node > 0) text += " with " + count_of(spec.gpus_per_node, "GPU");
  text += formatted(", {} {} free", free, free == 1 ? "is" : "are");
  std::vector<std::string> others;
  others.reserve(reasons.size());
  for (const auto& [reason, count] : reasons) others.push_back(formatted("{} {}", count, reason));
  if (!others.empty()) text += ". Of the others: " + join(others, "; ");
  return text + ". It goes on when nodes are added or freed";
}

}  // namespace

Placement place(const std::vector<const Pod*>& ranks, const Observation& seen) {
  const Job& job = seen.job;
  const std::map<std::string, std::string> closed = closed_nodes(seen);
  std::vector<Location> free;
  std::map<std::string, int> reasons;
  for (const auto& [name, state] : seen.nodes) {
    const auto own = closed.find(name);
    const std::string reason =
        own != closed.end()
            ? own->second
            : why_ineligible(state.node, state.used, job.blueprint.spec, job.blueprint.requests);
    if (!reason.empty()) ++reasons[reason];
    if (reason.empty() && own == closed.end()) free.push_back(state.location);
  }

  std::vector<std::optional<Location>> placed(ranks.size());
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (ranks[rank] != nullptr) placed[rank] = seen.nodes.at(ranks[rank]->node).location;
  }
  // Where only the container died, its node is as good as before and has the image.
  const auto& recoveries = job.status.recoveries;
  const bool node_is_sound = !recoveries.empty() && recoveries.back().cause == cause_name(Cause::kRankFailed);
  const std::vector<std::string> nodes = fill_gaps(placed, free, node_is_sound ? recoveries.back().node : "");

  Placement placement;
  if (nodes.empty()) {
    placement.shortage =
        describe_shortage(job.spec, std::ranges::count(ranks, nullptr), free.size(), reasons);
  }
  for (size_t rank = 0; rank < nodes.size(); ++rank) {
    if (ranks[rank] == nullptr) placement.pods.push_back({static_cast<int>(rank), nodes[rank]});
  }
  return placement;
}

}  // namespace deepscale::op
