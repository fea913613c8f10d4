#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/cluster/topology.h"

namespace deepscale {

/// Chooses `count` of the free nodes and returns their names in rank order, or none if there are too few.
/// It takes the narrowest domain that holds them all, the fullest among equals, and keeps the ranks in
/// each domain consecutive. The order of `free` does not matter.
std::vector<std::string> pack(std::vector<Location> free, size_t count);

/// Fills the empty ranks, each with the free node closest to the nearest ranks on either side. Among
/// equals `preferred` wins, then the first name. Returns all the ranks' nodes, or none if there are too few.
std::vector<std::string> fill_gaps(std::vector<std::optional<Location>> ranks, std::vector<Location> free,
                                   const std::string& preferred);

}  // namespace deepscale
