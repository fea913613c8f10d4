#include "lib/placement/tiling.h"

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

/// Cuts one curve. An edge that stays inside a domain saves the tiers between that domain and its parent, so
/// the cheapest assignment is the one with the greatest sum of such savings.
class Cutter {
 public:
  Cutter(const TopologyTree& tree, const Curve& curve)
      : tree_(tree),
        curve_(curve),
        earlier_(curve.size()),
        savings_(tree.domains.size()),
        assignment_(curve.size()) {
    std::vector<int> position(curve.size());
    for (int at = 0; at < std::ssize(curve); ++at) position[curve[at]] = at;
    for (int at = 0; at < std::ssize(curve); ++at) {
      for (const Link& link : tree.links[curve[at]]) {
        if (position[link.peer] < at) earlier_[at].push_back({position[link.peer], link.weight});
      }
    }
  }

  Assignment run() {
    const int length = static_cast<int>(curve_.size());
    for (size_t domain = tree_.domains.size() - 1; domain > 0; --domain) {
      savings_[domain] =
          share_out(tree_.domains[domain], 0, std::min(length, tree_.domains[domain].all_slots)).savings;
    }
    slot(0, 0, length);
    return assignment_;
  }

 private:
  /// For each length of a run: its savings, and by child how much of the run so far the child takes. The
  /// domain's own slots are the last child.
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
  Shares share_out(const Domain& domain, int start, int length) const {
    const size_t children = domain.children.size();
    std::vector best(children + 2, std::vector(length + 1, kUnreachable));
    std::vector taken(children + 1, std::vector<int>(length + 1));
    best[0][0] = 0;
    const int largest = children == 0 ? 0 : tree_.domains[domain.children[0]].all_slots;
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
          for (int count = std::min(domain.own_slots, length - done); count > 0; --count)
            offer(count, before);
          continue;
        }
        const Domain& child = tree_.domains[domain.children[index]];
        const std::vector<double>& below = savings_[domain.children[index]];
        const double base = before - child.toll();
        const double tiers = domain.tier - child.tier;
        for (int count = std::min(child.all_slots, length - done); count > 0; --count) {
          offer(count, base + tiers * inside[count] + below[count]);
        }
      }
    }
    return {std::move(best.back()), std::move(taken)};
  }

  void slot(int at, int start, int length) {
    const Domain& domain = tree_.domains[at];
    const Shares shares = share_out(domain, start, length);
    for (size_t index = shares.taken.size(); index-- > 0;) {
      const int count = shares.taken[index][length];
      length -= count;
      if (index == domain.children.size()) {
        for (int offset = 0; offset < count; ++offset) assignment_[curve_[start + length + offset]] = at;
      } else if (count > 0) {
        slot(domain.children[index], start + length, count);
      }
    }
  }

  const TopologyTree& tree_;
  const Curve& curve_;
  std::vector<std::vector<Link>> earlier_;  ///< By position on the curve: the links to positions before it.
  std::vector<std::vector<double>> savings_;
  Assignment assignment_;
};

}  // namespace

Assignment tile(const TopologyTree& tree, const std::vector<Coordinates>& grid) {
  Assignment best;
  for (const Curve& curve : curves_over(grid)) {
    Assignment assignment = Cutter(tree, curve).run();
    if (best.empty() || tree.score(assignment) < tree.score(best) - kTolerance) best = std::move(assignment);
  }
  return best;
}

}  // namespace deepscale::solver
