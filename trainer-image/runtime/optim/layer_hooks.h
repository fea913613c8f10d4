#pragma once

#include <set>

#include "lib/training/collective_order.h"
#include "trainer-image/runtime/optim/zero_optimizer.h"

namespace deepscale {

/// Drives a ZeroOptimizer for a module that calls its layers by itself, within one autograd graph, and only
/// tells when it does. The optimizer's block 0 is all that is no layer's, and the others are the layers. Each
/// rank may call any of them, in any order and any number of times. Only the passes must be the same on all.
class LayerHooks {
 public:
  /// `stage` is the optimizer's pipeline stage, for tensors on the host. The optimizer must outlive it.
  LayerHooks(ZeroOptimizer& optimizer, HostGroup stage);
  LayerHooks(const LayerHooks&) = delete;
  ~LayerHooks();

  /// Between these the first `blocks` are whole. Passes need block 0. All ranks call them together.
  /// What is written to the parameters meanwhile, or in a forward pass, is kept as by Bucket::keep_changes.
  void hold(size_t blocks);
  void let_go(size_t blocks, bool must_keep_changes = false);

  /// These call `pass`, which must not throw. Backward passes come in the order of the forward passes that
  /// trained, each with that one's `output`.
  void forward(bool is_training, const std::function<void()>& pass);
  void backward(const torch::Tensor& output, bool is_last, const std::function<void()>& pass);
  bool is_in_pass() const { return order_ != nullptr; }

  /// From within a pass: the layer's parameters are whole until it is left, or else until the pass ends. The
  /// backward pass has them again for all that was computed meanwhile.
  void enter(size_t block);
  void leave(size_t block);

  /// The trained parameters that have had a gradient since the last call.
  std::set<const void*> take_used() { return std::exchange(used_, {}); }

 private:
  using Entry = ZeroOptimizer::Entry;
  using Collective = CollectiveOrder::Collective;

  /// By autograd's sequence numbers, which rise as a graph is built. It runs the nodes in falling order.
  struct Call {
    size_t block;
    uint64_t begin;
    uint64_t end = UINT64_MAX;
  };

  void hook_calls(const torch::Tensor& output, const std::vector<Call>& calls);
  void arrive_at(uint64_t node, size_t block, uint64_t until);
  void before_term(Entry& entry, size_t parameter);
  void after_gradient(Entry& entry);

  void need(size_t block);
  void drop(size_t block);
  void keep_changes(size_t block, bool must);
  void reduce(Entry& entry);
  void end_pass();

  Collective gather_of(size_t block) const { return static_cast<Collective>(block + 1) * stride_ - 1; }
  std::optional<Collective> agree(std::optional<Collective> needed) const;
  void make(Collective collective, std::span<const Collective> upcoming);
  void fetch(size_t block);

  ZeroOptimizer& optimizer_;
  HostGroup stage_;
  // A block's collectives are numbered from its own number times this: its reductions, and last its gather.
  Collective stride_;
  CollectiveOrder::Calls calls_;
  CollectiveOrder training_order_;
  CollectiveOrder evaluation_order_;
  CollectiveOrder backward_order_;
  CollectiveOrder* order_ = nullptr;  // of the present pass

  std::deque<std::vector<Call>> passes_;  // whose backward pass is to come, and the present one
  std::map<size_t, uint64_t> entered_;  // by the backward pass: the blocks, and the last node that needs each
  std::set<size_t> gathered_;           // for this rank's own use
  size_t awaited_ = 0;                  // the block that `need` waits for, if any
  std::optional<size_t> prefetched_;
  std::set<size_t> unreduced_;  // the buckets with terms
  bool is_last_pass_ = false;
  std::set<const void*> used_;
  std::shared_ptr<LayerHooks*> self_ = std::make_shared<LayerHooks*>(this);  // a graph may outlive it
};

}  // namespace deepscale
