#include "operator/policy/slow_network.h"

#include <strings.h>

#include <algorithm>

#include "lib/base/format.h"
#include "lib/placement/rdma.h"

namespace deepscale::op {
namespace {

/// The first such resource, or "".
std::string fast_adapter_in(const Resources& resources) {
  for (const auto& [name, amount] : resources) {
    if (amount > 0 && is_rdma_device(name)) return name;
  }
  return "";
}

bool asks_for_sockets(const Job& job) {
  const Json& variables = at_path(job.pod_template.spec["containers"][0], "env");
  return std::any_of(variables.begin(), variables.end(), [](const Json& each) {
    return text_at(each, "name") == "NCCL_NET" && strcasecmp(text_at(each, "value").c_str(), "Socket") == 0;
  });
}

}  // namespace

std::string describe_slow_network(const Pod& pod, const Observation& seen) {
  const auto node = seen.nodes.find(pod.node);
  const std::string offered = node == seen.nodes.end() ? "" : fast_adapter_in(node->second.node.allocatable);
  if (offered.empty() || asks_for_sockets(seen.job)) return "";
  const char* remedy =
      fast_adapter_in(pod.requests).empty() ? "Add that to the container's limits"
      : offered == kEfaDevice
          ? "The image needs libfabric and aws-ofi-nccl; the last rank's log tells what NCCL found"
          : "The image needs libibverbs and its providers; the last rank's log tells what NCCL found";
  return formatted("NCCL has fallen back to TCP sockets, although the nodes offer {}. {}", offered, remedy);
}

}  // namespace deepscale::op
