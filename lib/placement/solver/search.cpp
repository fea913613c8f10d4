#include "core/cluster/solver/search.h"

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
  Annealer(const Hall& hall, Seating start)
      : hall_(hall),
        seating_(std::move(start)),
        seat_of_(seating_.size()),
        rank_in_(hall.room_of_seat.size(), -1) {
    std::vector<int> taken(hall.rooms.size());
    for (const int rank : hall.open_ranks) {
      seat_of_[rank] = hall.rooms[seating_[rank]].first_seat + taken[seating_[rank]]++;
      rank_in_[seat_of_[rank]] = rank;
    }
  }

  Seating cool(int64_t moves, double temperature) {
    for (int64_t move = 0; move < moves; ++move) {
      const int rank = hall_.open_ranks[below(hall_.open_ranks.size())];
      try_move(rank, seat_near(rank), temperature * (moves - move) / moves);
    }
    return seating_;
  }

 private:
  // The standard's distributions differ between libraries; its generators do not.
  size_t below(size_t bound) { return random_() % static_cast<uint32_t>(bound); }

  /// Mostly one in the room of a peer, sometimes one further from it.
  int seat_near(int rank) {
    const std::vector<Link>& links = hall_.links[rank];
    const Room* room = &hall_.rooms[seating_[links[below(links.size())].peer]];
    while (room->parent >= 0 && (room->all_seats == 0 || below(4) == 0)) room = &hall_.rooms[room->parent];
    return room->first_seat + static_cast<int>(below(room->all_seats));
  }

  double shift(int rank, int room) {
    const double change = hall_.cost_at(rank, room, seating_) - hall_.cost_at(rank, seating_[rank], seating_);
    seating_[rank] = room;
    return change;
  }

  /// Changes places with whoever has the seat.
  void try_move(int rank, int seat, double temperature) {
    const int from = seating_[rank];
    const int to = hall_.room_of_seat[seat];
    if (from == to) return;
    const int other = rank_in_[seat];
    double change = shift(rank, to);
    if (other >= 0) change += shift(other, from);
    if (change > kTolerance && below(1 << 24) >= (1 << 24) * std::exp(-change / temperature)) {
      seating_[rank] = from;
      if (other >= 0) seating_[other] = to;
      return;
    }
    rank_in_[seat_of_[rank]] = other;
    if (other >= 0) seat_of_[other] = seat_of_[rank];
    rank_in_[seat] = rank;
    seat_of_[rank] = seat;
  }

  const Hall& hall_;
  Seating seating_;
  std::vector<int> seat_of_;
  std::vector<int> rank_in_;
  std::minstd_rand random_;
};

class Exhauster {
 public:
  Exhauster(const Hall& hall, const Seating& start, int64_t branches)
      : hall_(hall),
        best_(start),
        best_score_(hall.score(start)),
        branches_(branches),
        seating_(hall.kept_seating),
        seated_(hall.rooms.size()),
        seated_below_(hall.rooms.size()) {}

  Seating run() {
    double among_kept = 0;
    for (int rank = 0; rank < std::ssize(seating_); ++rank) {
      if (seating_[rank] >= 0) among_kept += hall_.cost_at(rank, seating_[rank], seating_) / 2;
    }
    branch(0, among_kept);
    return best_;
  }

 private:
  /// Returns the tolls that are newly due.
  double occupy(int room, int change) {
    double tolls = 0;
    seated_[room] += change;
    for (int at = room; at > 0; at = hall_.rooms[at].parent) {
      if (seated_below_[at] == 0) tolls += hall_.rooms[at].toll();
      seated_below_[at] += change;
    }
    return tolls;
  }

  void branch(size_t depth, double score) {
    if (score >= best_score_ - kTolerance) return;
    if (depth == hall_.open_ranks.size()) {
      best_ = seating_;
      best_score_ = score;
      return;
    }
    const int rank = hall_.open_ranks[depth];
    for (int room = 0; room < std::ssize(hall_.rooms) && branches_ > 0; ++room) {
      if (seated_[room] == hall_.rooms[room].own_seats) continue;
      --branches_;
      const double cost = score + hall_.cost_at(rank, room, seating_);
      if (cost >= best_score_) continue;
      seating_[rank] = room;
      branch(depth + 1, cost + occupy(room, 1));
      occupy(room, -1);
    }
    seating_[rank] = -1;
  }

  const Hall& hall_;
  Seating best_;
  double best_score_;
  int64_t branches_;
  Seating seating_;
  std::vector<int> seated_;
  std::vector<int> seated_below_;
};

}  // namespace

Seating seat_greedily(const Hall& hall) {
  Seating seating = hall.kept_seating;
  std::vector<int> seated(hall.rooms.size());
  for (const int rank : hall.open_ranks) {
    double least = 0;
    for (int room = 0; room < std::ssize(hall.rooms); ++room) {
      if (seated[room] == hall.rooms[room].own_seats) continue;
      const double cost = hall.cost_at(rank, room, seating);
      if (seating[rank] >= 0 && cost >= least) continue;
      seating[rank] = room;
      least = cost;
    }
    ++seated[seating[rank]];
  }
  return seating;
}

Seating anneal(const Hall& hall, const Seating& start, double effort) {
  if (hall.open_ranks.size() < 2 || hall.rooms.size() < 2) return start;
  const int64_t moves = effort * std::min(kMostMoves, kMovesPerRank * std::ssize(hall.open_ranks));
  Seating best = start;
  // A warm round can reshape the pieces; a cool one keeps them, and heeds the light edges.
  for (const double temperature : {0.5, 0.25, 0.1, 0.03}) {
    Seating cooled = Annealer(hall, best).cool(moves / 4, temperature);
    if (hall.score(cooled) < hall.score(best) - kTolerance) best = std::move(cooled);
  }
  return best;
}

Seating exhaust(const Hall& hall, const Seating& start, double effort) {
  if (hall.open_ranks.size() > kMostRanksToExhaust) return start;
  return Exhauster(hall, start, effort * kMostBranches).run();
}

}  // namespace deepscale::solver
