#pragma once

#include <memory>

#include "lib/model/rope.h"
#include "trainer-image/runtime/parallel/block.h"

namespace deepscale {

/// The angles of a rotary embedding. Copies share one table.
class Rotary {
 public:
  explicit Rotary(const RopeConfig& config) : table_(std::make_shared<Table>(config)) {}

  bool rotates_any() const { return !table_->config.frequencies.empty(); }

  /// For the positions of the pass. Adjacent pairs come out of a
  /// rotation in halves too. Queries and keys are reordered alike, so their products are unchanged.
  /// Those depend only on how far two positions are apart, so a packed record computes as if it began at 0.
  /// Where records differ in their frequencies, the angles are for all samples laid end to end.
  Angles angles_for(const Pass& pass, torch::Device device) const;

 private:
  struct Table {
    RopeConfig config;
    int64_t length = 0;  // of the sequences that the angles were made for
    Angles angles;
    Angles long_angles;
  };

  std::shared_ptr<Table> table_;
};

}  // namespace deepscale
