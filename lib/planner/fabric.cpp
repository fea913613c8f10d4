#include "lib/planner/fabric.h"

#include <algorithm>
#include <cmath>

namespace deepscale::planner {
namespace {

// The share of its nominal bandwidth that collectives reach.
constexpr double kLinkEfficiency = 0.75;
constexpr double kLinkLatency = 3e-6;
// A large group goes by a tree, in so many steps for each doubling, rather than round a ring.
constexpr double kStepsPerDoubling = 8;

}  // namespace

Fabric::Fabric(const Hardware& hardware, int slots_per_node, const Calibration& calibration)
    : domain_(slots_per_node * std::floor(1.0 * hardware.devices_per_domain / hardware.devices_per_node)),
      link_(hardware.link_bandwidth * kLinkEfficiency),
      network_(hardware.network_bandwidth * calibration.network_efficiency),
      link_latency_(hardware.is_cpu ? hardware.network_latency : kLinkLatency),
      network_latency_(hardware.network_latency),
      congestion_(calibration.congestion) {}

double Fabric::neighbours(const RankGroup& group) const {
  return std::clamp(domain_ / group.stride, 1.0, group.size);
}

double Fabric::network_bandwidth(const RankGroup& group) const {
  return network_ / (1 + congestion_ * std::log2(group.size / neighbours(group)));
}

double Fabric::ring(const RankGroup& group, double bytes, double calls) const {
  const double moved = bytes * (group.size - 1) / group.size;
  const double steps = calls * std::min(group.size - 1, kStepsPerDoubling * std::log2(group.size));
  if (neighbours(group) == group.size) return moved / link_ + steps * link_latency_;
  // The ring leaves a domain once, and there it has the network cards of all its ranks.
  return moved / std::min(link_, network_bandwidth(group) * neighbours(group)) + steps * network_latency_;
}

double Fabric::all_to_all(const RankGroup& group, double bytes) const {
  if (neighbours(group) == group.size) return ring(group, bytes);
  return bytes * (1 - neighbours(group) / group.size) / network_bandwidth(group) + network_latency_;
}

double Fabric::send(const RankGroup& group, double bytes) const {
  if (group.size == 1) return 0;
  return neighbours(group) == group.size ? bytes / link_ + link_latency_
                                         : bytes / network_ + network_latency_;
}

}  // namespace deepscale::planner
