#include "lib/placement/search.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace deepscale::solver {
namespace {

constexpr int64_t kMovesPerRank = 6000;
constexpr int64_t kMostMoves = 800'000;
constexpr size_t kMostRanksToExhaust = 16;
constexpr int64_t kMostBranches = 4'000'000;

class Annealer {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the same input must give the same answer.
  Annealer(const TopologyTree& tree, Assignment start)
      : tree_(tree),
        assignment_(std::move(start)),
        slot_of_(assignment_.size()),
        rank_in_(tree.domain_of_slot.size(), -1) {
    std::vector<int> taken(tree.domains.size());
    for (const int rank : tree.open_ranks) {
      slot_of_[rank] = tree.domains[assignment_[rank]].first_slot + taken[assignment_[rank]]++;
      rank_in_[slot_of_[rank]] = rank;
    }
  }

  Assignment cool(int64_t moves, double temperature) {
    for (int64_t move = 0; move < moves; ++move) {
      const int rank = tree_.open_ranks[below(tree_.open_ranks.size())];
      try_move(rank, assign_near(rank), temperature * (moves - move) / moves);
    }
    return assignment_;
  }

 private:
  // The standard's distributions differ between libraries; its generators do not.
  size_t below(size_t bound) { return random_() % static_cast<uint32_t>(bound); }

  /// Mostly one in the domain of a peer, sometimes one further from it.
  int assign_near(int rank) {
    const std::vector<Link>& links = tree_.links[rank];
    const Domain* domain = &tree_.domains[assignment_[links[below(links.size())].peer]];
    while (domain->parent >= 0 && (domain->all_slots == 0 || below(4) == 0))
      domain = &tree_.domains[domain->parent];
    return domain->first_slot + static_cast<int>(below(domain->all_slots));
  }

  double shift(int rank, int domain) {
    const double change =
        tree_.cost_at(rank, domain, assignment_) - tree_.cost_at(rank, assignment_[rank], assignment_);
    assignment_[rank] = domain;
    return change;
  }

  /// Changes places with whoever has the slot.
  void try_move(int rank, int slot, double temperature) {
    const int from = assignment_[rank];
    const int to = tree_.domain_of_slot[slot];
    if (from == to) return;
    const int other = rank_in_[slot];
    double change = shift(rank, to);
    if (other >= 0) change += shift(other, from);
    if (change > kTolerance && below(1 << 24) >= (1 << 24) * std::exp(-change / temperature)) {
      assignment_[rank] = from;
      if (other >= 0) assignment_[other] = to;
      return;
    }
    rank_in_[slot_of_[rank]] = other;
    if (other >= 0) slot_of_[other] = slot_of_[rank];
    rank_in_[slot] = rank;
    slot_of_[rank] = slot;
  }

  const TopologyTree& tree_;
  Assignment assignment_;
  std::vector<int> slot_of_;
  std::vector<int> rank_in_;
  std::minstd_rand random_;
};

class Exhauster {
 public:
  Exhauster(const TopologyTree& tree, const Assignment& start, int64_t branches)
      : tree_(tree),
        best_(start),
        best_score_(tree.score(start)),
        branches_(branches),
        assignment_(tree.kept_assignment),
        assigned_(tree.domains.size()),
        assigned_below_(tree.domains.size()) {}

  Assignment run() {
    double among_kept = 0;
    for (int rank = 0; rank < std::ssize(assignment_); ++rank) {
      if (assignment_[rank] >= 0) among_kept += tree_.cost_at(rank, assignment_[rank], assignment_) / 2;
    }
    branch(0, among_kept);
    return best_;
  }

 private:
  /// Returns the tolls that are newly due.
  double occupy(int domain, int change) {
    double tolls = 0;
    assigned_[domain] += change;
    for (int at = domain; at > 0; at = tree_.domains[at].parent) {
      if (assigned_below_[at] == 0) tolls += tree_.domains[at].toll();
      assigned_below_[at] += change;
    }
    return tolls;
  }

  void branch(size_t depth, double score) {
    if (score >= best_score_ - kTolerance) return;
    if (depth == tree_.open_ranks.size()) {
      best_ = assignment_;
      best_score_ = score;
      return;
    }
    const int rank = tree_.open_ranks[depth];
    for (int domain = 0; domain < std::ssize(tree_.domains) && branches_ > 0; ++domain) {
      if (assigned_[domain] == tree_.domains[domain].own_slots) continue;
      --branches_;
      const double cost = score + tree_.cost_at(rank, domain, assignment_);
      if (cost >= best_score_) continue;
      assignment_[rank] = domain;
      branch(depth + 1, cost + occupy(domain, 1));
      occupy(domain, -1);
    }
    assignment_[rank] = -1;
  }

  const TopologyTree& tree_;
  Assignment best_;
  double best_score_;
  int64_t branches_;
  Assignment assignment_;
  std::vector<int> assigned_;
  std::vector<int> assigned_below_;
};

}  // namespace

Assignment assign_greedily(const TopologyTree& tree) {
  Assignment assignment = tree.kept_assignment;
  std::vector<int> assigned(tree.domains.size());
  for (const int rank : tree.open_ranks) {
    double least = 0;
    for (int domain = 0; domain < std::ssize(tree.domains); ++domain) {
      if (assigned[domain] == tree.domains[domain].own_slots) continue;
      const double cost = tree.cost_at(rank, domain, assignment);
      if (assignment[rank] >= 0 && cost >= least) continue;
      assignment[rank] = domain;
      least = cost;
    }
    ++assigned[assignment[rank]];
  }
  return assignment;
}

Assignment anneal(const TopologyTree& tree, const Assignment& start, double effort) {
  if (tree.open_ranks.size() < 2 || tree.domains.size() < 2) return start;
  const int64_t moves = effort * std::min(kMostMoves, kMovesPerRank * std::ssize(tree.open_ranks));
  Assignment best = start;
  // A warm round can reshape the pieces; a cool one keeps them, and heeds the light edges.
  for (const double temperature : {0.5, 0.25, 0.1, 0.03}) {
    Assignment cooled = Annealer(tree, best).cool(moves / 4, temperature);
    if (tree.score(cooled) < tree.score(best) - kTolerance) best = std::move(cooled);
  }
  return best;
}

Assignment exhaust(const TopologyTree& tree, const Assignment& start, double effort) {
  if (tree.open_ranks.size() > kMostRanksToExhaust) return start;
  return Exhauster(tree, start, effort * kMostBranches).run();
}

}  // namespace deepscale::solver
