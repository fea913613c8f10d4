#pragma once

#include <deque>
#include <map>
#include <set>

#include "trainer-image/runtime/ops/gradient_sum.h"
#include "trainer-image/runtime/optim/bucket.h"
#include "trainer-image/runtime/parallel/mesh.h"

namespace deepscale {

/// Data parallelism and AdamW for one pipeline stage's blocks, with the state sharded as far as `zero.stage`
/// says. Gradients are summed over the ranks, in fp32, a bucket at a time while the backward pass runs; a
/// caller that wants the mean divides its loss. Every rank makes the same calls.
///
/// A module of any shape is one block, and needs only `backward` and `step`, with stages 0 to 2.
class ZeroOptimizer {
 public:
  struct Statistics {
    Footprint bytes;  ///< Of the tensors that it holds at the end of a backward pass.
    int64_t buckets = 0;
    int64_t updates = 0;
    int most_blocks_gathered = 0;  ///< At once, under stage 3.
  };

  /// `memory` must outlive it. `tied` are the parameters that the pipeline's first and last stage share.
  ZeroOptimizer(const std::vector<Block>& blocks, Mesh mesh, const TrainingOptions& options,
                MemoryOptimizer& memory, const std::vector<torch::Tensor>& tied = {});
  ZeroOptimizer(const ZeroOptimizer&) = delete;

  torch::ScalarType compute_type() const { return type_; }

  /// For a model of one block: the backward pass of one micro-batch. Saying that it is the step's last lets
  /// the reduction run beside it. A plain `loss.backward()` serves too.
  void backward(const torch::Tensor& loss, bool is_last = false);
  /// For the same: clips, updates, and returns the gradient's norm from before. A norm that is not finite
  /// skips the update.
  double step(double learning_rate);

  /// Calls `work` while the block's parameters are whole. Meanwhile those of `next` are fetched, and that
  /// block must be the next to be used.
  void with_parameters(size_t block, std::optional<size_t> next, const std::function<void()>& work);
  /// Calls `backward_pass`, and collects and reduces the gradients of the block's parameters as they appear.
  void with_gradients(size_t block, bool is_last, const std::function<void()>& backward_pass);
  /// Ends the step's reductions, and returns this rank's share of the whole model's squared gradient norm.
  double finish_gradients();
  /// Updates the weights, unless `norm` is not finite, and clears the gradients.
  void apply(double learning_rate, double norm, double loss_scale);
  /// In place of that: the step is as if it had not begun.
  void discard_gradients();
  /// From now on the shards of the gradients have memory only from the backward pass to the update. That is
  /// for a model whose peak lies before, as with whole logits. The planner counts them throughout.
  void free_gradients_between_steps();
  /// The next `apply` leaves the parameters of these names as they are, with their moments.
  void spare(std::set<std::string> names) { spared_ = std::move(names); }
  /// `watch` is called with each bucket of this rank's own gradients, just before that is reduced.
  void watch_gradients(std::function<void(const torch::Tensor&)> watch) { watch_ = std::move(watch); }

  /// What this rank must fill to set the state, and then `publish`; and what it must store so that all is
  /// stored once.
  std::vector<StatePiece> pieces_to_fill() const;
  std::vector<StatePiece> pieces_to_store() const;
  void publish();
  /// Makes those two include the frozen parameters, for a model that has no other source of them.
  void store_frozen_too() { stores_frozen_ = true; }
  /// What it must fill of the frozen parameters, which needs no `publish`.
  std::vector<StatePiece> frozen_pieces() const;
  void set_updates(int64_t updates) { statistics_.updates = updates; }

  /// Copies of the stage's parameters on the host, by name. Those that are cut by tensor are this rank's
  /// shards.
  std::map<std::string, torch::Tensor> gathered_parameters();

  const Statistics& statistics() const { return statistics_; }

 private:
  friend class LayerHooks;

  struct Entry {
    Bucket bucket;
    size_t number;  // among those that are trained, or frozen
    size_t first_block;
    bool is_tied;        // across stages
    size_t arrived = 0;  // gradients, in the current block's backward pass
  };

  void add_bucket(std::vector<Parameter> parameters, const std::vector<size_t>& blocks, bool is_tied,
                  MemoryOptimizer& memory);
  bool is_counted_here(const Entry& entry) const { return !entry.is_tied || mesh_.is_first_stage(); }
  void reduce_those_ready(bool is_block_done);
  void start_reducing(Entry& entry);
  void acquire(size_t block, bool even_if_held = false);
  void await_weights(size_t block);
  void release(size_t block);

  Mesh mesh_;
  OptimizerSpec spec_;
  int stage_;
  torch::ScalarType type_;
  std::deque<Entry> entries_;  // of trained parameters
  std::deque<Entry> frozen_;
  std::deque<GradientCollector> collectors_;
  std::vector<std::vector<Entry*>> by_block_;
  std::optional<size_t> prefetched_;
  int blocks_gathered_ = 0;
  std::vector<Entry*> to_reduce_;  // from the back
  std::deque<Entry*> reducing_;
  bool has_had_last_pass_ = false;  // of this step
  bool stores_frozen_ = false;
  bool frees_gradients_ = false;
  std::set<std::string> spared_;
  std::function<void(const torch::Tensor&)> watch_;
  std::function<void(Entry&, size_t parameter)> before_term_;
  std::function<void(Entry&)> after_gradient_;
  Statistics statistics_;
};

}  // namespace deepscale
