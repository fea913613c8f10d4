#pragma once

// What the nodes say of themselves. `job` is the user's DeepScaleJob, or null for jobs in general.

#include "cli/doctor/finding.h"
#include "lib/placement/node.h"

namespace deepscale::jobs {

struct SeenNode : Node {
  Resources capacity;  ///< Also counts the devices that their plug-in calls unhealthy.
};

SeenNode see_node(const Json& node);

/// Those that the job's selector and affinity admit.
std::vector<SeenNode> nodes_for(const Json& job, std::vector<SeenNode> nodes);

/// Of `nodes_for`, those that would train: the ones with GPUs, if any has and the job wants them; else those
/// that no lasting taint keeps it from.
std::vector<SeenNode> workers_for(const Json& job, const Json& default_tolerations,
                                  std::vector<SeenNode> nodes);

/// At most `count` that take pods, as far apart in the network as they can be.
std::vector<std::string> sample_of(const std::vector<SeenNode>& workers,
                                   const std::vector<std::string>& levels, size_t count);

Finding judge_readiness(const std::vector<SeenNode>& workers);
Finding judge_topology(const std::vector<SeenNode>& workers, const std::vector<std::string>& levels);
Finding judge_gpus(const std::vector<SeenNode>& nodes, const Json& job);
Finding judge_rdma(const std::vector<SeenNode>& workers);

}  // namespace deepscale::jobs
