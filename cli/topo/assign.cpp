#include "cli/topo/assign.h"

#include <algorithm>

#include "cli/topo/evaluate.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/printable.h"
#include "lib/placement/node_usage.h"

namespace deepscale::topo {
namespace {

Labels wanted_labels(const Wishes& wishes) {
  Labels labels = {{"node.kubernetes.io/instance-type", wishes.instance_type},
                   {"topology.kubernetes.io/region", wishes.region},
                   {"topology.kubernetes.io/zone", wishes.zone}};
  std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
  for (const std::string& selector : wishes.selectors) {
    const size_t equals = selector.find('=');
    if (equals == std::string::npos)
      throw InputError(formatted("--selector {}: write LABEL=VALUE", selector));
    labels[selector.substr(0, equals)] = selector.substr(equals + 1);
  }
  return labels;
}

}  // namespace

std::string why_unavailable(const Host& host, const Wishes& wishes) {
  for (const auto& [key, value] : wanted_labels(wishes)) {
    if (host.node.labels.find(key) != value) return formatted("without {}={}", key, value);
  }
  Json spec;
  for (const Taint& taint : host.node.taints) {
    if (taint.key == kGpuResource || std::ranges::count(wishes.tolerated, taint.key) > 0) {
      spec["tolerations"].push_back({{"key", taint.key}, {"operator", "Exists"}});
    }
  }
  return why_ineligible(host.node, host.used, spec, {});
}

Job assign(const Snapshot& cluster, const Shape& shape, const Wishes& wishes) {
  const bool needs_gpus = std::ranges::any_of(cluster.hosts, [&](const auto& entry) {
    const Host& host = entry.second;
    return host.gpus() > 0 && (wishes.instance_type.empty() || why_unavailable(host, wishes).empty());
  });
  NodeUsage usage(wishes.within);
  for (const auto& [name, host] : cluster.hosts) {
    std::string reason = why_unavailable(host, wishes);
    if (reason.empty() && needs_gpus && host.gpus() < shape.slots_per_node)
      reason = "with fewer GPUs (see -n)";
    if (reason.empty() &&
        (needs_gpus ? host.gpus() - host.used_gpus() < shape.slots_per_node : host.is_busy())) {
      reason = "busy";
    }
    usage.count(host.node, host.location, reason);
  }
  if (!usage.has_room_for(shape.nodes())) {
    throw InputError(usage.shortage(shape.nodes(), "node", needs_gpus ? shape.slots_per_node : 0));
  }
  return {.shape = shape, .nodes = choose_nodes(cluster.network, shape.traffic(), {usage.pools()})};
}

std::string assignment_text(const Network& network, const Job& job) {
  const PlacementCost total = cost_of(network, job.shape.traffic().edges, job.nodes);
  std::string text =
      formatted("{}\n\n{}cost {}, worst tier {}\n\nnodes in rank order:\n", job.shape.describe(),
                routes_text(network, routes_of(network, job)), total.cost, total.worst_tier);
  for (const std::string& node : job.nodes) text += printable(node) + "\n";
  return text;
}

std::string assignment_hostfile(const Job& job) {
  std::string text;
  for (const std::string& node : job.nodes)
    text += formatted("{} slots={}\n", printable(node), job.shape.slots_per_node);
  return text;
}

Json assignment_json(const Network& network, const Job& job) {
  const PlacementCost total = cost_of(network, job.shape.traffic().edges, job.nodes);
  return {{"nodes", job.nodes}, {"cost", total.cost}, {"worstTier", total.worst_tier}};
}

}  // namespace deepscale::topo
