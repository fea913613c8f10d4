#pragma once

// What topoviz shows, whatever it is drawn with.

#include "cli/topo/evaluate.h"

namespace deepscale::topo {

/// In a cluster of at most this many nodes there is room to name each.
inline constexpr int kMostNamed = 32;

/// A node.
struct Tile {
  enum class State { kRank, kSpare, kFree, kBusy, kUnavailable };

  std::string name;
  State state = State::kFree;
  int rank = -1;
  int stage = -1;
  std::vector<std::string> pods;
  std::vector<std::string> facts;  ///< Lines such as "8 of 8 GPUs in use".
};

const char* state_name(Tile::State state);

/// A switch. Without a label it is the whole cluster, or several switches that the job does not use.
struct Branch {
  Switch id;
  int tier = 0;
  std::vector<Tile> tiles;  ///< The nodes of which no narrower switch is known.
  std::vector<Branch> children;
  int nodes = 0;  ///< This and the next two count all below it.
  int free = 0;
  int ranks = 0;
  bool is_folded = false;
  std::vector<int> rings_turning;  ///< The stages whose ring crosses this switch, from one child to another.
  std::vector<int> rings_leaving;  ///< Those whose ring uses its uplink.
  int ring_tier = 0;               ///< The highest tier that their edges on the uplink climb to.
  int other_edges_leaving = 0;     ///< Of pipelines and tensor groups.

  /// All below it, in the tree's order.
  std::vector<const Tile*> all_tiles() const;
};

/// A line on one ring, or on all the pipeline's hops.
struct Finding {
  std::string subject;
  std::string verdict;
  int tier = 0;
  int stage = -1;  ///< Set for a ring.
};

struct Scene {
  std::string title;
  std::string summary;
  std::vector<Finding> findings;  ///< The worst rings first.
  Branch root;
  Json job;  ///< As topoeval gives it, or null.
};

/// Folds the tree so that it has a few dozen rows at most, where that can be done.
Scene compose(const Snapshot& cluster, const std::optional<Job>& job);

}  // namespace deepscale::topo
