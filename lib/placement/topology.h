#pragma once

#include <string>
#include <vector>

#include "lib/placement/node.h"

namespace deepscale {

/// One step of a path through the network: a topology label and its value.
struct Switch {
  std::string label;
  std::string name;

  auto operator<=>(const Switch&) const = default;
};

/// A node's place in the network.
struct Location {
  std::string node;
  std::vector<Switch> path;   ///< Widest first. It ends where a label is missing: nothing below is known.
  bool reaches_leaf = false;  ///< Whether the last of the path is known to be the node's own switch.
};

/// Reads the labels named in `levels`, or else those of the first known scheme that the node carries.
Location locate(const Node& node, const std::vector<std::string>& levels);

/// Names the domain of the level `label` that holds the node, by its whole path; empty if that is unknown.
/// A label that is no level of the network groups the nodes by its value.
std::string domain_at(const Node& node, const Location& location, const std::string& label);

}  // namespace deepscale
