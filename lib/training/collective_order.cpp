#include "lib/training/collective_order.h"

namespace deepscale {

bool CollectiveOrder::follow_script(std::optional<Collective> needed, const Calls& calls) {
  while (position_ < script_.size()) {
    const Collective next = script_[position_++];
    calls.make(next, std::span(script_).subspan(position_));
    if (next == needed) return true;
  }
  return false;
}

void CollectiveOrder::improvise(std::optional<Collective> needed, const Calls& calls) {
  while (const std::optional<Collective> agreed = calls.agree(needed)) {
    improvised_.push_back(*agreed);
    calls.make(*agreed, {});
    if (agreed == needed) return;
  }
}

void CollectiveOrder::reach(Collective needed, const Calls& calls) {
  if (!follow_script(needed, calls)) improvise(needed, calls);
}

void CollectiveOrder::finish(const Calls& calls) {
  follow_script(std::nullopt, calls);
  improvise(std::nullopt, calls);
  // A script that fell short is learnt anew. Adding to it would keep whatever was made in vain.
  if (!improvised_.empty()) script_ = script_.empty() ? improvised_ : std::vector<Collective>();
  improvised_.clear();
  position_ = 0;
}

}  // namespace deepscale
