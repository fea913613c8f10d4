#pragma once

#include "lib/formats/output/checkpoint_store.h"
#include "lib/memory_copy/frame_socket.h"
#include "lib/memory_copy/inventory.h"

namespace deepscale {

/// The checkpoints in the agents' memory, as a rank sees them through its own agent. One thread at a time may
/// use it. Only `list` and `open` wait for the other ranks.
///
/// Each shard is kept with a manifest of its own pieces, so a step is whole as soon as the last rank has
/// committed. Until `settle` names it, a rank's next `allocate` drops its shard of that step.
///
/// A request is a frame of JSON with a `verb`, and so is its answer. trainer-image/agent/copies serves them.
/// It breaks the link when a later attempt begins, and every method then throws LinkBroken.
class MemoryStore final : public CheckpointStore {
 public:
  /// The most that one request reads.
  static constexpr uint64_t kLargestRead = 8 << 20;

  MemoryStore(Descriptor agent, int attempt, HostGroup users);

  std::vector<int64_t> list() override;
  CheckpointReader open(int64_t step) override;
  std::shared_ptr<Pages> allocate(size_t size) override;
  /// Returns once the partner has the shard too, or cannot be given it.
  void commit(Manifest manifest) override;

  /// Whether the last shard has reached a partner.
  bool is_replicated() const { return is_replicated_; }

  /// Has the agents drop all that is older than that step: the one that the attempt starts from, which may be
  /// 0 or in another store, or a later one that it has made.
  void settle(int64_t step);

 private:
  class RemoteShard;

  const WholeCopy* listed(int64_t step) const;
  Json answer_to(const Json& request, Descriptor* passed = nullptr) const;
  Json receive_answer(Descriptor* passed = nullptr) const;
  /// Throws DamagedCheckpoint.
  void read(const ShardSource& from, bool is_manifest, uint64_t offset, std::span<std::byte> into) const;
  /// Empty if no holder has a sound one.
  std::string manifest_of(const std::vector<ShardSource>& sources) const;

  FrameSocket agent_;
  int attempt_;
  HostGroup users_;
  std::vector<WholeCopy> listed_;
  std::string own_pod_;
  std::map<int64_t, std::shared_ptr<Pages>> mapped_;  // by the agent's number
  bool is_replicated_ = false;
};

}  // namespace deepscale
