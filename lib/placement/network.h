#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/placement/topology.h"

namespace deepscale {

/// A switch and all that is below it.
struct Domain {
  Switch id;
  int parent = -1;
  int tier = 0;  ///< How many tiers above the leaf traffic climbs if it turns here.
  std::vector<int> children;
  std::vector<std::string> nodes;  ///< Those of which no narrower domain is known.
};

/// The switch tree of a whole cluster. The order of the locations does not matter.
class Network {
 public:
  explicit Network(std::vector<Location> locations);

  /// Depth first, so a parent precedes its children. The first is the whole cluster, and has no name.
  const std::vector<Domain>& domains() const { return domains_; }

  /// The narrowest domain that holds the node. One that the network lacks is anywhere in the cluster.
  int domain_of(const std::string& node) const;
  /// The narrowest domain that holds both.
  int common_domain(int a, int b) const;
  /// How many tiers above the leaf the traffic between two nodes climbs.
  int tiers(const std::string& a, const std::string& b) const;

 private:
  std::vector<Domain> domains_;
  std::map<std::string, int> domain_of_;
};

}  // namespace deepscale
