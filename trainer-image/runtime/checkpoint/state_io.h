#pragma once

#include "lib/formats/output/checkpoint.h"
#include "lib/storage/progress.h"
#include "trainer-image/runtime/optim/bucket.h"

namespace deepscale {

using Buffers = std::map<std::string, torch::Tensor>;

/// A copy of some state on the host, which training can go on beside. Its memory serves one save after
/// another, and is not counted as tensor memory.
class Snapshot {
 public:
  void take(const std::vector<StatePiece>& pieces, const Buffers& buffers);

  /// Throws InputError rather than store a value that is not finite.
  TensorIndex write(const fs::path& shard, const OnProgress& on_progress) const;

 private:
  std::vector<ShardEntry> entries_;
  std::vector<std::span<float>> values_;  // of the first entries
  std::vector<torch::Tensor> buffers_;    // of the rest
  torch::Tensor memory_;
};

/// Reads only the pieces' boxes. Throws DamagedCheckpoint, and then leaves them partly overwritten.
void load_state(const std::vector<StatePiece>& pieces, CheckpointReader& checkpoint,
                const OnProgress& on_progress);

/// Leaves those alone that the checkpoint lacks. Throws DamagedCheckpoint.
void load_buffers(const Buffers& buffers, CheckpointReader& checkpoint);

}  // namespace deepscale
