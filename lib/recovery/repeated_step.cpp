#include "lib/recovery/repeated_step.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace deepscale {
namespace {

constexpr double kSpikeFactor = 10;
// No healthy first step comes near it, and a flipped exponent goes far beyond.
constexpr double kLimitWithoutHistory = 1e6;
// Where a user's settings make a GPU's sums vary, rounding alone must not count as a fault.
constexpr double kRounding = 1e-2;
constexpr size_t kMostPlainRuns = 3;

bool is_close(double one, double other, double tolerance) {
  if (!std::isfinite(one) || !std::isfinite(other)) return std::isfinite(one) == std::isfinite(other);
  return std::abs(one - other) <= tolerance * std::max(std::abs(one), std::abs(other));
}

/// The ranks whose forward pass, and whose gradients, stand out.
struct Suspects {
  std::set<int> forward;
  std::set<int> backward;

  bool empty() const { return forward.empty() && backward.empty(); }
  bool operator==(const Suspects&) const = default;
};

void add_differences(const StepFigures& one, const StepFigures& other, double tolerance, Suspects& suspects) {
  for (int rank = 0; rank < std::ssize(one.ranks); ++rank) {
    const RankFigures& a = one.ranks[rank];
    const RankFigures& b = other.ranks[rank];
    if (!is_close(a.loss, b.loss, tolerance) || !is_close(a.output, b.output, tolerance))
      suspects.forward.insert(rank);
    if (!is_close(a.gradient, b.gradient, tolerance)) suspects.backward.insert(rank);
  }
}

bool runs_agree(const StepFigures& one, const StepFigures& other, double tolerance) {
  Suspects suspects;
  add_differences(one, other, tolerance, suspects);
  return suspects.empty() && is_close(one.gradient_norm, other.gradient_norm, tolerance);
}

/// Those far above another rank that does the same work on other samples.
Suspects outliers_of(const StepFigures& run, const Layout& layout) {
  const auto find = [&](double RankFigures::* figure) {
    const auto work_of = [&](int rank) {
      Coordinates at = coordinates_of(layout, rank);
      at.data = 0;
      return rank_at(layout, at);
    };
    std::vector<double> least(layout.ranks(), INFINITY);
    for (int rank = 0; rank < layout.ranks(); ++rank) {
      if (run.ranks[rank].*figure > 0)
        least[work_of(rank)] = std::min(least[work_of(rank)], run.ranks[rank].*figure);
    }
    std::set<int> found;
    for (int rank = 0; rank < layout.ranks(); ++rank) {
      const double bound = kSpikeFactor * kSpikeFactor * least[work_of(rank)];
      if (std::isfinite(bound) && !(run.ranks[rank].*figure <= bound)) found.insert(rank);
    }
    return found;
  };
  return {find(&RankFigures::output), find(&RankFigures::gradient)};
}

/// A fault spreads to later stages in the forward pass, and to earlier ones in the backward pass.
int origin_of(const Suspects& suspects, const StepContext& context) {
  if (context.layout.ranks() == context.slots_per_node) return 0;
  if (suspects.empty()) return -1;
  const auto stage_of = [&](int rank) { return coordinates_of(context.layout, rank).stage; };
  const bool is_forward = !suspects.forward.empty();
  const std::set<int>& ranks = is_forward ? suspects.forward : suspects.backward;
  // With virtual stages it also comes round from the other end, so where it began does not show.
  if (context.layout.virtual_stages > 1 && stage_of(*ranks.begin()) != stage_of(*ranks.rbegin())) return -1;
  const int stage = stage_of(is_forward ? *ranks.begin() : *ranks.rbegin());
  std::set<int> nodes;
  for (const int rank : ranks) {
    if (stage_of(rank) == stage) nodes.insert(rank / context.slots_per_node);
  }
  return nodes.size() == 1 ? *nodes.begin() : -1;
}

bool looks_wrong(const StepFigures& run, const StepContext& context) {
  return !std::isfinite(run.loss) || !(run.gradient_norm <= context.norm_limit);
}

/// A fault that is the same on every run shows only beside other ranks. Experts differ by themselves.
bool is_worth_shifting(const StepFigures& run, const StepContext& context) {
  return looks_wrong(run, context) && context.layout.expert == 1 && !outliers_of(run, context.layout).empty();
}

}  // namespace

void RecentNorms::add(double norm) {
  if (!std::isfinite(norm) || norm <= 0) return;
  norms_.push_back(norm);
  if (norms_.size() > kKept) norms_.pop_front();
}

double RecentNorms::limit() const {
  if (norms_.empty()) return kLimitWithoutHistory;
  std::vector<double> sorted(norms_.begin(), norms_.end());
  std::ranges::sort(sorted);
  return kSpikeFactor * sorted[sorted.size() / 2];
}

StepRuling judge_step(const std::vector<StepFigures>& runs, const StepContext& context) {
  using Kind = StepRuling::Kind;
  const StepFigures& last = runs.back();
  if (runs.size() == 1) return {looks_wrong(last, context) ? Kind::kRepeat : Kind::kAccept};
  if (last.is_shifted) {
    const Suspects outliers = outliers_of(last, context.layout);
    if (outliers != outliers_of(runs[runs.size() - 2], context.layout)) return {Kind::kRepeat};
    return {Kind::kGiveUp, true, origin_of(outliers, context)};
  }

  std::vector<const StepFigures*> earlier;
  for (const StepFigures& run : runs) {
    if (!run.is_shifted && &run != &last) earlier.push_back(&run);
  }
  const bool has_miscomputed = !std::ranges::all_of(
      earlier, [&](const StepFigures* run) { return runs_agree(*run, last, kRounding); });
  // Hardware that has erred is believed only if it repeats every bit.
  const bool is_confirmed = !has_miscomputed || std::ranges::any_of(earlier, [&](const StepFigures* run) {
    return runs_agree(*run, last, 0);
  });
  if (!is_confirmed && earlier.size() + 1 < kMostPlainRuns) return {Kind::kRepeat};
  const bool was_shifted = earlier.size() + 1 < runs.size();
  if (is_confirmed && !was_shifted && is_worth_shifting(last, context)) return {Kind::kRepeatShifted};
  if (!has_miscomputed) return {Kind::kAccept};
  Suspects suspects;
  for (const StepFigures* run : earlier) add_differences(*run, last, 0, suspects);
  return {is_confirmed ? Kind::kAccept : Kind::kGiveUp, true, origin_of(suspects, context)};
}

}  // namespace deepscale
