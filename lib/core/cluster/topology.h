#pragma once

#include <string>
#include <vector>

#include "core/cluster/node.h"

namespace deepscale {

/// A node's place in the network: the domains that hold it, widest first.
struct Location {
  std::string node;
  std::vector<std::string> domains;
};

/// Reads the labels named in `levels`, or else those of the first known scheme that the node carries.
/// The path ends at the first label that is missing, since nothing is known below it.
Location locate(const Node& node, const std::vector<std::string>& levels);

/// How many domains, from the widest down, hold both.
size_t shared_domains(const Location& a, const Location& b);

}  // namespace deepscale
