#pragma once

#include "lib/formats/output/checkpoint_store.h"
#include "lib/formats/output/shard.h"
#include "lib/storage/progress.h"
#include "trainer-image/runtime/device/side_stream.h"
#include "trainer-image/runtime/train/pipeline.h"

namespace deepscale {

/// A copy of a rank's state on the host, as the bytes of its shard, which training can go on beside. It does
/// not count as tensor memory.
class Snapshot {
 public:
  Snapshot(int rank, c10::Device device) : rank_(rank), device_(device), stream_(device) {}

  /// On the thread that trains, after an update. The buffers, which the next forward pass may change, are
  /// copied at once.
  void begin(const std::vector<StatePiece>& pieces, const Buffers& buffers);
  size_t size() const { return layout_.value().size(); }

  // Any thread may call these, in this order.
  void allocate_in(CheckpointStore& store);
  /// Must have ended before the next update.
  void fill();
  /// Throws InputError for a trained value that is not finite.
  void check_finite() const;
  /// Completes the shard, and adds it to the manifest.
  void seal(Manifest& manifest) const { layout_.value().seal(shard_->bytes(), manifest); }

 private:
  int rank_;
  c10::Device device_;
  SideStream stream_;
  std::optional<ShardLayout> layout_;
  std::vector<torch::Tensor> sources_;  // one for each entry
  size_t trained_entries_ = 0;          // which come first
  std::shared_ptr<Pages> shard_;
  std::shared_ptr<Pages> other_shard_;  // stays pinned, since a store may hand out two in turn
};

inline std::span<std::byte> bytes_in(const torch::Tensor& on_host) {
  return {static_cast<std::byte*>(on_host.data_ptr()), on_host.nbytes()};
}

/// The bytes that a Snapshot of them takes.
int64_t stored_bytes(const std::vector<StatePiece>& pieces);

/// Reads only the pieces' boxes. Throws DamagedCheckpoint, and then leaves them partly overwritten.
void load_state(const std::vector<StatePiece>& pieces, CheckpointReader& checkpoint,
                const OnProgress& on_progress);

/// Undoes what a failed `load_state` did to the moments.
void clear_moments(const std::vector<StatePiece>& pieces);

/// Leaves those alone that the checkpoint lacks. Throws DamagedCheckpoint.
void load_buffers(const Buffers& buffers, CheckpointReader& checkpoint);

}  // namespace deepscale
