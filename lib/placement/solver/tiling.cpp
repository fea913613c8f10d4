#include "core/cluster/solver/tiling.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <set>

namespace deepscale::solver {
namespace {

using Curve = std::vector<int>;

constexpr double kUnreachable = -std::numeric_limits<double>::infinity();

/// Runs along strips that are `width` wide on the axis `across`, turning round at the end of each.
Curve snake(const std::vector<Coordinates>& grid, int Coordinates::* across, int Coordinates::* along,
            int width) {
  std::vector<std::pair<int, int>> keys;
  keys.reserve(grid.size());
  for (const Coordinates& at : grid) {
    const int strip = at.*across / width;
    keys.emplace_back(strip, strip % 2 == 0 ? at.*along : -(at.*along));
  }
  Curve curve(grid.size());
  std::iota(curve.begin(), curve.end(), 0);
  std::ranges::stable_sort(curve, {}, [&](int rank) { return keys[rank]; });
  return curve;
}

std::vector<Curve> curves_over(const std::vector<Coordinates>& grid) {
  // Cutting a curve takes time with the square of its length, so a large job tries fewer.
  const bool is_large = grid.size() > 512;
  std::vector<Curve> curves;
  for (const auto& [across, along] : {std::pair(&Coordinates::stage, &Coordinates::data),
                                      std::pair(&Coordinates::data, &Coordinates::stage)}) {
    std::set<int> lines;
    for (const Coordinates& at : grid) lines.insert(at.*across);
    const int step = lines.size() > 1 ? *std::next(lines.begin()) : 1;
    for (const int width : {1, 2, 3, 4, 6, 8, 16}) {
      if (is_large && (width % 3 == 0 || (across == &Coordinates::data && width < 4))) continue;
      Curve curve = snake(grid, across, along, width * step);
      if (std::ranges::count(curves, curve) == 0) curves.push_back(std::move(curve));
    }
  }
  return curves;
}

/// Cuts one curve. An edge that stays inside a room saves the tiers between that room and its parent, so the
/// cheapest seating is the one with the greatest sum of such savings.
class Cutter {
 public:
  Cutter(const Hall& hall, const Curve& curve)
      : hall_(hall),
        curve_(curve),
        earlier_(curve.size()),
        savings_(hall.rooms.size()),
        seating_(curve.size()) {
    std::vector<int> position(curve.size());
    for (int at = 0; at < std::ssize(curve); ++at) position[curve[at]] = at;
    for (int at = 0; at < std::ssize(curve); ++at) {
      for (const Link& link : hall.links[curve[at]]) {
        if (position[link.peer] < at) earlier_[at].push_back({position[link.peer], link.weight});
      }
    }
  }

  Seating run() {
    const int length = static_cast<int>(curve_.size());
    for (size_t room = hall_.rooms.size() - 1; room > 0; --room) {
      savings_[room] = share_out(hall_.rooms[room], 0, std::min(length, hall_.rooms[room].all_seats)).savings;
    }
    seat(0, 0, length);
    return seating_;
  }

 private:
  /// For each length of a run: its savings, and by child how much of the run so far the child takes. The
  /// room's own seats are the last child.
  struct Shares {
    std::vector<double> savings;
    std::vector<std::vector<int>> taken;
  };

  /// The weight of the edges inside each run that starts at `start`, by its length.
  void weigh_runs(int start, int longest, std::vector<double>& inside) const {
    inside.assign(longest + 1, 0);
    double sum = 0;
    for (int length = 1; length <= longest; ++length) {
      for (const Link& link : earlier_[start + length - 1]) sum += link.peer >= start ? link.weight : 0;
      inside[length] = sum;
    }
  }

  /// What a child saves further down is estimated by a run of that length from the curve's start.
  Shares share_out(const Room& room, int start, int length) const {
    const size_t children = room.children.size();
    std::vector best(children + 2, std::vector(length + 1, kUnreachable));
    std::vector taken(children + 1, std::vector<int>(length + 1));
    best[0][0] = 0;
    const int largest = children == 0 ? 0 : hall_.rooms[room.children[0]].all_seats;
    std::vector<double> inside;
    for (int done = 0; done <= length; ++done) {
      weigh_runs(start + done, std::min(largest, length - done), inside);
      for (size_t index = 0; index <= children; ++index) {
        const double before = best[index][done];
        if (before == kUnreachable) continue;
        // Of equal offers the last wins, which gives the most to the earliest children.
        const auto offer = [&](int count, double savings) {
          if (savings < best[index + 1][done + count] - kTolerance) return;
          best[index + 1][done + count] = savings;
          taken[index][done + count] = count;
        };
        offer(0, before);
        if (index == children) {
          for (int count = std::min(room.own_seats, length - done); count > 0; --count) offer(count, before);
          continue;
        }
        const Room& child = hall_.rooms[room.children[index]];
        const std::vector<double>& below = savings_[room.children[index]];
        const double base = before - child.toll();
        const double tiers = room.tier - child.tier;
        for (int count = std::min(child.all_seats, length - done); count > 0; --count) {
          offer(count, base + tiers * inside[count] + below[count]);
        }
      }
    }
    return {std::move(best.back()), std::move(taken)};
  }

  void seat(int at, int start, int length) {
    const Room& room = hall_.rooms[at];
    const Shares shares = share_out(room, start, length);
    for (size_t index = shares.taken.size(); index-- > 0;) {
      const int count = shares.taken[index][length];
      length -= count;
      if (index == room.children.size()) {
        for (int offset = 0; offset < count; ++offset) seating_[curve_[start + length + offset]] = at;
      } else if (count > 0) {
        seat(room.children[index], start + length, count);
      }
    }
  }

  const Hall& hall_;
  const Curve& curve_;
  std::vector<std::vector<Link>> earlier_;  ///< By position on the curve: the links to positions before it.
  std::vector<std::vector<double>> savings_;
  Seating seating_;
};

}  // namespace

Seating tile(const Hall& hall, const std::vector<Coordinates>& grid) {
  Seating best;
  for (const Curve& curve : curves_over(grid)) {
    Seating seating = Cutter(hall, curve).run();
    if (best.empty() || hall.score(seating) < hall.score(best) - kTolerance) best = std::move(seating);
  }
  return best;
}

}  // namespace deepscale::solver
