#include "core/cluster/topology.h"

#include <algorithm>

namespace deepscale {
namespace {

using Scheme = std::vector<std::string>;

const std::vector<Scheme>& known_schemes() {
  static const std::vector<Scheme> schemes = {
      {"topology.k8s.aws/network-node-layer-1", "topology.k8s.aws/network-node-layer-2",
       "topology.k8s.aws/network-node-layer-3", "topology.k8s.aws/network-node-layer-4"},
      {"cloud.google.com/gce-topology-block", "cloud.google.com/gce-topology-subblock",
       "cloud.google.com/gce-topology-host"},
      {"backend.coreweave.cloud/fabric", "backend.coreweave.cloud/superpod",
       "backend.coreweave.cloud/leafgroup"},
      {"oci.oraclecloud.com/rdma.hpc_island_id", "oci.oraclecloud.com/rdma.network_block_id",
       "oci.oraclecloud.com/rdma.local_block_id"},
      {"topology.kubernetes.io/zone"},
  };
  return schemes;
}

std::vector<std::string> domains_by(const Node& node, const Scheme& scheme) {
  std::vector<std::string> domains;
  for (const std::string& key : scheme) {
    const auto label = node.labels.find(key);
    if (label == node.labels.end() || label->second.empty() || label->second == "no-imds-data") break;
    domains.push_back(label->second);
  }
  return domains;
}

}  // namespace

Location locate(const Node& node, const std::vector<std::string>& levels) {
  if (!levels.empty()) return {node.name, domains_by(node, levels)};
  for (const Scheme& scheme : known_schemes()) {
    if (auto domains = domains_by(node, scheme); !domains.empty()) return {node.name, std::move(domains)};
  }
  return {node.name, {}};
}

size_t shared_domains(const Location& a, const Location& b) {
  return std::ranges::mismatch(a.domains, b.domains).in1 - a.domains.begin();
}

}  // namespace deepscale
