#pragma once

#include "deepscale/optimizer/bucket.h"
#include "formats/output/checkpoint.h"

namespace deepscale {

/// A copy of some state on the host, which training can go on beside. Its memory serves one save after
/// another, and is not counted as tensor memory.
class Snapshot {
 public:
  void take(const std::vector<StatePiece>& pieces);

  /// Throws InputError rather than store a value that is not finite.
  TensorIndex write(const fs::path& shard) const;

 private:
  std::vector<ShardEntry> entries_;
  std::vector<std::span<float>> values_;
  torch::Tensor memory_;
};

/// Reads only the pieces' boxes. Throws DamagedCheckpoint, and then leaves them partly overwritten.
void load_state(const std::vector<StatePiece>& pieces, CheckpointReader& checkpoint);

}  // namespace deepscale
