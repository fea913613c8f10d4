#pragma once

#include "lib/formats/output/checkpoint.h"
#include "lib/storage/pages.h"
#include "lib/training/host_group.h"

namespace deepscale {

/// A place that keeps checkpoints. Each rank of an attempt has one, and all make the same calls.
class CheckpointStore {
 public:
  virtual ~CheckpointStore() = default;

  /// The steps that every rank has committed, newest first, and the same on all ranks.
  virtual std::vector<int64_t> list() = 0;

  /// Opens one of those, whatever number of ranks wrote it. Throws DamagedCheckpoint. The reader must not
  /// outlive the store.
  virtual CheckpointReader open(int64_t step) = 0;

  /// The memory in which this rank is to put its next shard together. The same few are used in turn.
  virtual std::shared_ptr<Pages> allocate(size_t size) = 0;

  /// Stores that shard, which never changes again. The manifest lists only that shard. Throws, and
  /// changes nothing that a reader sees, if a later attempt has taken the store over.
  virtual void commit(Manifest manifest) = 0;
};

}  // namespace deepscale
