#pragma once

// The solver's picture of one problem. Nodes of one domain are interchangeable, so it gives each rank a room
// of the hall, which is a domain, and names the nodes last.

#include <cstdint>
#include <string>
#include <vector>

#include "core/cluster/traffic.h"

namespace deepscale::solver {

/// Scores that differ by less are equal.
inline constexpr double kTolerance = 1e-10;

/// The room of each rank, or -1.
using Seating = std::vector<int>;

struct Room {
  int parent = -1;
  int tier = 0;
  std::vector<int> children;  ///< The largest first.
  int first_seat = 0;
  int own_seats = 0;  ///< Free nodes in no narrower room. They come first.
  int all_seats = 0;

  /// What it adds to the score to use the room at all: too little to outweigh any cost, so it only settles
  /// ties, in favour of leaving large rooms empty.
  double toll() const { return 1e-8 * all_seats; }
};

struct Link {
  int peer;
  double weight;
};

class Hall {
 public:
  /// `kept` has an entry for each rank: its node, or "" if it is open.
  Hall(const Network& network, const Traffic& traffic, const std::vector<std::string>& free,
       std::vector<std::string> kept);

  int tiers(int room, int other) const { return tiers_[room * rooms.size() + other]; }
  /// The cost of the edges between `rank`, if it were in `room`, and the ranks that have a room.
  double cost_at(int rank, int room, const Seating& seating) const {
    double cost = 0;
    for (const Link& link : links[rank]) {
      if (seating[link.peer] >= 0) cost += link.weight * tiers(room, seating[link.peer]);
    }
    return cost;
  }
  /// The cost, and the tolls of the rooms that open ranks use. Lower is better.
  double score(const Seating& seating) const;
  std::vector<std::string> names(const Seating& seating) const;

  std::vector<Room> rooms;  ///< Depth first; the first holds all.
  std::vector<int> room_of_seat;
  std::vector<std::vector<Link>> links;  ///< By rank. The heaviest edge weighs 1.
  std::vector<int> open_ranks;
  Seating kept_seating;

 private:
  void add_rooms(const Network& network, const std::vector<std::string>& free);
  void tabulate_tiers();

  std::vector<std::string> kept_;
  std::vector<std::string> seat_names_;
  std::vector<uint8_t> tiers_;
};

}  // namespace deepscale::solver
