#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/placement/node.h"

namespace deepscale::planner {

/// A kind of node. Amounts are bytes, FLOPs and seconds, for one device unless they say otherwise, and
/// bandwidths are one way. A CPU host is one device, which its ranks share.
struct Hardware {
  std::string name;
  std::string device;  ///< Such as "H100".
  bool is_cpu = false;
  bool is_speed_guessed = false;  ///< Only its memory is known.
  int devices_per_node = 1;
  int devices_per_domain = 1;  ///< Those that the fast link joins: a node's, or a rack's.
  double memory = 0;
  double flops = 0;  ///< Dense, in 16 bits.
  double fp32_flops = 0;
  double memory_bandwidth = 0;
  double link_bandwidth = 0;     ///< Within a domain.
  double network_bandwidth = 0;  ///< Between domains.
  double network_latency = 0;
  double host_link_bandwidth = 0;
  double host_memory = 0;        ///< Of a node.
  double storage_bandwidth = 0;  ///< From a node to the job's volume.

  /// What each of a node's `slots` ranks has of this.
  Hardware for_rank(int slots) const;
};

/// An instance type of the table, or a device of it in a typical node of eight; in any case.
std::optional<Hardware> find_hardware(std::string_view name);

std::vector<std::string> hardware_names();

/// Reads a user's description, which may start from a `base` of the table. Throws InputError.
Hardware parse_hardware(const Json& description, const std::string& name);

/// A CPU host of ordinary speed.
Hardware cpu_host(double cores, double memory);

/// The GPU node with these labels, by its instance type or else by what NVIDIA's feature discovery says.
std::optional<Hardware> hardware_of(const PackedLabels& labels);

}  // namespace deepscale::planner
