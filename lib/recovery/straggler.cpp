#include "lib/recovery/straggler.h"

#include <algorithm>
#include <map>
#include <utility>

namespace deepscale {
namespace {

constexpr int kStretchSteps = 4;
constexpr Seconds kStretchTime{5};
constexpr int kSlowSteps = 20;
constexpr Seconds kSlowTime{60};

}  // namespace

StragglerWatch::StragglerWatch(const Layout& layout, int slots_per_node)
    : layout_(layout),
      slots_per_node_(slots_per_node),
      slow_for_((layout.ranks() + slots_per_node - 1) / slots_per_node) {}

bool StragglerWatch::add_step(Seconds duration) {
  current_ = {current_.steps + 1, current_.duration + duration};
  if (current_.steps < kStretchSteps || current_.duration < kStretchTime) return false;
  ended_ = std::exchange(current_, {});
  return true;
}

std::vector<bool> StragglerWatch::slow_nodes_in(const std::vector<double>& computing) const {
  std::vector<std::map<int, double>> slowest_rank(layout_.pipeline);  // by stage and node
  for (int rank = 0; rank < layout_.ranks(); ++rank) {
    double& slowest = slowest_rank[coordinates_of(layout_, rank).stage][rank / slots_per_node_];
    slowest = std::max(slowest, computing.at(rank));
  }
  std::vector<bool> is_slow(slow_for_.size());
  for (const std::map<int, double>& stage : slowest_rank) {
    if (stage.size() < 2) continue;
    std::vector<double> times;
    times.reserve(stage.size());
    for (const auto& [node, time] : stage) times.push_back(time);
    std::ranges::sort(times);
    const double typical = times[(times.size() - 1) / 2];  // the median of the others, for any above it
    for (const auto& [node, time] : stage)
      is_slow[node] = is_slow[node] || (typical > 0 && time >= kSlowFactor * typical);
  }
  return is_slow;
}

int StragglerWatch::judge(const std::vector<double>& computing) {
  const std::vector<bool> is_slow = slow_nodes_in(computing);
  for (size_t node = 0; node < slow_for_.size(); ++node) {
    Stretch& total = slow_for_[node];
    total = is_slow[node] ? Stretch{total.steps + ended_.steps, total.duration + ended_.duration} : Stretch{};
  }
  const auto found = std::ranges::find_if(slow_for_, [](const Stretch& total) {
    return total.steps >= kSlowSteps && total.duration >= kSlowTime;
  });
  return found == slow_for_.end() ? -1 : static_cast<int>(found - slow_for_.begin());
}

}  // namespace deepscale
