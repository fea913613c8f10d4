#pragma once

// The solver's picture of one problem. Nodes of one domain are interchangeable, so it gives each rank a
// domain of the tree, and names the nodes last.

#include <cstdint>
#include <string>
#include <vector>

#include "lib/placement/traffic.h"

namespace deepscale::solver {

/// Scores that differ by less are equal.
inline constexpr double kTolerance = 1e-10;

/// The domain of each rank, or -1.
using Assignment = std::vector<int>;

struct Domain {
  int parent = -1;
  int tier = 0;
  std::vector<int> children;  ///< The largest first.
  int first_slot = 0;
  int own_slots = 0;  ///< Free nodes in no narrower domain. They come first.
  int all_slots = 0;

  /// What it adds to the score to use the domain at all: too little to outweigh any cost, so it only settles
  /// ties, in favour of leaving large domains empty.
  double toll() const { return 1e-8 * all_slots; }
};

struct Link {
  int peer;
  double weight;
};

class TopologyTree {
 public:
  /// `kept` has an entry for each rank: its node, or "" if it is open.
  TopologyTree(const Network& network, const Traffic& traffic, const std::vector<std::string>& free,
               std::vector<std::string> kept);

  int tiers(int domain, int other) const { return tiers_[domain * domains.size() + other]; }
  /// The cost of the edges between `rank`, if it were in `domain`, and the ranks that have a domain.
  double cost_at(int rank, int domain, const Assignment& assignment) const {
    double cost = 0;
    for (const Link& link : links[rank]) {
      if (assignment[link.peer] >= 0) cost += link.weight * tiers(domain, assignment[link.peer]);
    }
    return cost;
  }
  /// The cost, and the tolls of the domains that open ranks use. Lower is better.
  double score(const Assignment& assignment) const;
  std::vector<std::string> names(const Assignment& assignment) const;

  std::vector<Domain> domains;  ///< Depth first; the first holds all.
  std::vector<int> domain_of_slot;
  std::vector<std::vector<Link>> links;  ///< By rank. The heaviest edge weighs 1.
  std::vector<int> open_ranks;
  Assignment kept_assignment;

 private:
  void add_domains(const Network& network, const std::vector<std::string>& free);
  void tabulate_tiers();

  std::vector<std::string> kept_;
  std::vector<std::string> slot_names_;
  std::vector<uint8_t> tiers_;
};

}  // namespace deepscale::solver
