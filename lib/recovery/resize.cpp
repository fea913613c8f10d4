#include "lib/recovery/resize.h"

#include <algorithm>

namespace deepscale {
namespace {

bool can_train_on(const JobSpec& job, int nodes) {
  const Layout layout = layout_on(job, nodes);
  if (layout.ranks() != nodes * job.slots_per_node || layout.replicas() % layout.expert != 0) return false;
  return !job.uses_builtin_trainer() || nodes == job.nodes ||
         job.train.global_batch_size % (job.train.micro_batch_size * layout.data) == 0;
}

}  // namespace

Layout layout_on(const JobSpec& job, int nodes) { return job.layout.on(int64_t{nodes} * job.slots_per_node); }

std::optional<int> largest_size(const JobSpec& job, int available) {
  for (int nodes = std::min(available, job.nodes); nodes >= job.min_nodes; --nodes) {
    if (can_train_on(job, nodes)) return nodes;
  }
  return std::nullopt;
}

int smallest_size(const JobSpec& job) {
  int nodes = job.min_nodes;
  while (nodes < job.nodes && !can_train_on(job, nodes)) ++nodes;
  return nodes;
}

}  // namespace deepscale
