#include "operator/scheduler/queue.h"

#include <algorithm>
#include <tuple>

namespace deepscale::op {

std::vector<std::string> queue_order(const ClusterState& state) {
  const auto place_of = [&](const Job& job) {
    const Phase phase = job.status.phase;
    return std::tuple(phase != Phase::kRecovering, -state.priority_of(job), phase != Phase::kRunning,
                      job.created, std::string_view(job.ns), std::string_view(job.name));
  };
  std::vector<std::pair<decltype(place_of(Job())), std::string_view>> places;
  places.reserve(state.job_count());
  for (const Job* job : state.jobs()) places.emplace_back(place_of(*job), job->uid);
  std::ranges::sort(places);
  std::vector<std::string> uids;
  uids.reserve(places.size());
  for (const auto& [place, uid] : places) uids.emplace_back(uid);
  return uids;
}

}  // namespace deepscale::op
