#include "core/cluster/solver/hall.h"

#include <algorithm>
#include <utility>

#include "core/cluster/natural_order.h"

namespace deepscale::solver {

Hall::Hall(const Network& network, const Traffic& traffic, const std::vector<std::string>& free,
           std::vector<std::string> kept)
    : links(kept.size()), kept_seating(kept.size(), -1), kept_(std::move(kept)) {
  double heaviest = 1;
  for (const Edge& edge : traffic.edges) heaviest = std::max(heaviest, edge.weight);
  for (const Edge& edge : traffic.edges) {
    links[edge.from].push_back({edge.to, edge.weight / heaviest});
    links[edge.to].push_back({edge.from, edge.weight / heaviest});
  }
  add_rooms(network, free);
  tabulate_tiers();
}

void Hall::add_rooms(const Network& network, const std::vector<std::string>& free) {
  const std::vector<Domain>& domains = network.domains();
  std::vector<int> population(domains.size());
  for (const auto* nodes : {&free, &std::as_const(kept_)}) {
    for (const std::string& node : *nodes) population[network.domain_of(node)] += node.empty() ? 0 : 1;
  }
  for (size_t at = domains.size() - 1; at > 0; --at) population[domains[at].parent] += population[at];

  // A domain with one node in play keeps no edge inside it, so it needs no room of its own.
  std::vector<int> room_of(domains.size());
  rooms.push_back({.tier = domains[0].tier});
  for (size_t at = 1; at < domains.size(); ++at) {
    const int parent = room_of[at] = room_of[domains[at].parent];
    if (population[at] < 2) continue;
    rooms[parent].children.push_back(room_of[at] = static_cast<int>(rooms.size()));
    rooms.push_back({parent, domains[at].tier});
  }
  for (int rank = 0; rank < std::ssize(kept_); ++rank) {
    if (kept_[rank].empty()) open_ranks.push_back(rank);
    if (!kept_[rank].empty()) kept_seating[rank] = room_of[network.domain_of(kept_[rank])];
  }

  std::vector<std::vector<std::string>> members(rooms.size());
  for (const std::string& node : free) members[room_of[network.domain_of(node)]].push_back(node);
  for (int room = 0; room < std::ssize(rooms); ++room) {
    std::ranges::sort(members[room], naturally_before);
    rooms[room].first_seat = static_cast<int>(seat_names_.size());
    rooms[room].own_seats = static_cast<int>(members[room].size());
    for (int at = room; at >= 0; at = rooms[at].parent) rooms[at].all_seats += rooms[room].own_seats;
    seat_names_.insert(seat_names_.end(), members[room].begin(), members[room].end());
    room_of_seat.resize(seat_names_.size(), room);
  }
  for (Room& room : rooms) {
    std::ranges::stable_sort(room.children, std::greater<>(), [&](int at) { return rooms[at].all_seats; });
  }
}

void Hall::tabulate_tiers() {
  const size_t count = rooms.size();
  std::vector<size_t> subtree(count, 1);
  for (size_t room = count - 1; room > 0; --room) subtree[rooms[room].parent] += subtree[room];
  tiers_.resize(count * count);
  for (size_t room = 0; room < count; ++room) {
    // A room is as far from everything as its parent is, except from what it holds.
    if (room > 0) std::copy_n(&tiers_[rooms[room].parent * count], count, &tiers_[room * count]);
    std::fill_n(&tiers_[room * count + room], subtree[room], rooms[room].tier);
  }
}

double Hall::score(const Seating& seating) const {
  double total = 0;
  for (int rank = 0; rank < std::ssize(seating); ++rank) total += cost_at(rank, seating[rank], seating) / 2;
  std::vector<bool> is_used(rooms.size());
  for (const int rank : open_ranks) {
    for (int at = seating[rank]; at > 0 && !is_used[at]; at = rooms[at].parent) {
      is_used[at] = true;
      total += rooms[at].toll();
    }
  }
  return total;
}

std::vector<std::string> Hall::names(const Seating& seating) const {
  std::vector<std::string> nodes = kept_;
  std::vector<int> taken(rooms.size());
  for (const int rank : open_ranks) {
    nodes[rank] = seat_names_[rooms[seating[rank]].first_seat + taken[seating[rank]]++];
  }
  return nodes;
}

}  // namespace deepscale::solver
