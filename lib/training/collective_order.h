#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

namespace deepscale {

/// Keeps a group's ranks making the same collectives in the same order, in passes through a model whose own
/// code decides which layers it calls, and may decide otherwise on each rank.
///
/// All ranks follow the order of an earlier pass, and take part in what they do not need themselves. Beyond
/// its end they ask each other before each collective. So a pass that repeats costs one such question.
class CollectiveOrder {
 public:
  using Collective = int64_t;

  struct Calls {
    /// Tells the others what this rank needs, if anything, and returns one of all that are needed: the same
    /// on every rank.
    std::function<std::optional<Collective>(std::optional<Collective> needed)> agree;
    /// Makes a collective. Those `upcoming` are certain to follow, in that order.
    std::function<void(Collective, std::span<const Collective> upcoming)> make;
  };

  /// Returns when `needed` is the latest that was made.
  void reach(Collective needed, const Calls& calls);
  /// Returns when every rank has ended the pass.
  void finish(const Calls& calls);

 private:
  /// Whether it met `needed`.
  bool follow_script(std::optional<Collective> needed, const Calls& calls);
  void improvise(std::optional<Collective> needed, const Calls& calls);

  std::vector<Collective> script_;
  size_t position_ = 0;
  std::vector<Collective> improvised_;
};

}  // namespace deepscale
