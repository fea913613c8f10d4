#include "lib/placement/topology.h"

#include <algorithm>

#include "lib/base/format.h"

namespace deepscale {
namespace {

using Levels = std::vector<std::string>;

std::string known_value(const Node& node, const std::string& label) {
  const std::string_view value = node.labels.find(label).value_or("");
  return std::string(value == "no-imds-data" ? "" : value);
}

Levels prefixed(const std::string& prefix, Levels names) {
  for (std::string& name : names) name.insert(0, prefix);
  return names;
}

Levels aws_levels(const Node& node) {
  Levels levels = prefixed("topology.k8s.aws/network-node-layer-", {"1", "2", "3", "4"});
  if (!node.labels.contains(levels.back())) levels.pop_back();
  return levels;
}

/// Numbered from the leaf up, as far as the fabric goes.
Levels topograph_levels(const Node& node) {
  constexpr int kHighestTier = 9;
  Levels levels;
  for (int tier = kHighestTier; tier >= 0; --tier) {
    std::string label = formatted("fabric.topograph.run/tier-{}", tier);
    if (!levels.empty() || node.labels.contains(label)) levels.push_back(std::move(label));
  }
  return levels;
}

/// Two levels have had two names, and a small fabric lacks the upper ones.
Levels older_topograph_levels(const Node& node) {
  Levels levels;
  for (const Levels& names : {Levels{"core", "datacenter"}, Levels{"spine"}, Levels{"leaf", "block"}}) {
    const Levels labels = prefixed("network.topology.nvidia.com/", names);
    const std::string& label = node.labels.contains(labels.front()) ? labels.front() : labels.back();
    if (!levels.empty() || node.labels.contains(label)) levels.push_back(label);
  }
  return levels;
}

std::vector<Levels> known_schemes(const Node& node) {
  return {aws_levels(node),
          prefixed("cloud.google.com/gce-topology-", {"block", "subblock", "host"}),
          prefixed("backend.coreweave.cloud/", {"fabric", "superpod", "leafgroup"}),
          prefixed("ib.coreweave.cloud/", {"fabric", "superpod", "leafgroup"}),
          prefixed("oci.oraclecloud.com/rdma.", {"hpc_island_id", "network_block_id", "local_block_id"}),
          topograph_levels(node),
          older_topograph_levels(node)};
}

Location follow(const Node& node, const Levels& levels) {
  Location location{node.name};
  for (const std::string& label : levels) {
    std::string name = known_value(node, label);
    if (name.empty()) return location;
    location.path.push_back({label, std::move(name)});
  }
  location.reaches_leaf = true;
  return location;
}

}  // namespace

Location locate(const Node& node, const std::vector<std::string>& levels) {
  if (!levels.empty()) return follow(node, levels);
  for (const Levels& scheme : known_schemes(node)) {
    if (Location location = follow(node, scheme); !location.path.empty()) return location;
  }
  return {node.name, follow(node, {"topology.kubernetes.io/zone"}).path};
}

std::string domain_at(const Node& node, const Location& location, const std::string& label) {
  std::string path;
  for (const Switch& step : location.path) {
    path += step.name;
    if (step.label == label) return path;
    path += '/';
  }
  return known_value(node, label);
}

}  // namespace deepscale
