#pragma once

#include <set>

#include "lib/training/footprint.h"
#include "trainer-image/runtime/comm/group.h"
#include "trainer-image/runtime/ops/operations.h"
#include "trainer-image/runtime/optim/memory_optimizer.h"

namespace deepscale {

/// A box of a parameter, and its weights and moments in fp32. They are contiguous views of the optimizer's
/// own. A frozen one has only weights, in the type of the computation.
struct StatePiece {
  std::string name;
  Shape whole;
  Box box;
  AdamState state;
  Box within;   ///< The part of the parameter that the rank computes with,
  Range share;  ///< and the elements of that which its share of the bucket would cover.
};

/// Parameters of which a group's ranks hold the same, laid end to end so that one collective or one optimizer
/// call serves them all. Each rank has one equal part of that. The ZeRO stage says of what it keeps only its
/// part. Padding stays zero. The parameters are all trained or all frozen.
class Bucket {
 public:
  /// Points the parameters at its memory, in `type`.
  Bucket(std::vector<Parameter> parameters, Group group, int stage, torch::ScalarType type,
         MemoryOptimizer& memory);

  const std::vector<Parameter>& parameters() const { return parameters_; }
  bool is_frozen() const { return parameters_.front().is_frozen(); }

  /// All that this rank updates, or only its own part of that, which no other rank of the group also has.
  std::vector<StatePiece> pieces(bool only_own_shard) const;

  /// Starts bringing the optimizer's weights to the parameters.
  void publish();
  /// Under stage 3 the parameters exist only between these two, which count their calls. Where the ranks'
  /// counts may differ, it must gather `even_if_held`.
  void acquire(bool even_if_held = false);
  void release();
  /// While the parameters are whole: makes what has been written to them the state. Unless it `must`, a
  /// trained bucket does so only if autograd has counted a write.
  void keep_changes(bool must);
  /// Ends a `publish`, an `update` or an `acquire`.
  void await_weights() { weights_arriving_.wait(); }

  /// Where a parameter's gradients are added up, in fp32, until the next `start_reducing`.
  torch::Tensor gradient_sum(size_t index);
  /// Makes a gradient that nobody else holds the sum, if it is the first and fills the bucket, as an
  /// embedding's does.
  bool adopt_gradient(const torch::Tensor& term);
  const torch::Tensor& whole_gradient();
  void start_reducing();
  void finish_reducing();
  /// Adds the reduced gradient of the same bucket on the other ranks of `group`.
  void sum_gradient_with(const Group& group);

  /// Of the own part of the reduced gradient, as an fp64 scalar on `device`.
  torch::Tensor squared_gradient_norm(const Operations& operations, torch::Device device);
  /// Of all parameters but those `spared`. Also starts what `publish` does.
  void update(const Operations& operations, const OptimizerSpec& spec, const Update& update,
              const std::set<std::string>& spared);
  /// Unless it `frees` them, the reduced gradients of stages 2 and 3 keep their memory. Offloaded ones always
  /// do.
  void clear_gradient(bool frees);

  Footprint footprint() const;

 private:
  void lay_out();
  void share_weights();
  torch::Tensor reduced_gradient();
  torch::Tensor view_of(const torch::Tensor& buffer, size_t index) const;
  torch::Tensor updated_part(const torch::Tensor& buffer) const {
    return stage_ == 0 ? buffer : group_.own_shard(buffer);
  }

  std::vector<Parameter> parameters_;
  Group group_;
  int stage_;
  std::vector<int64_t> offsets_;
  int64_t size_ = 0;
  int64_t decayed_ = 0;  // the elements before this are of matrices
  Range updated_;
  bool is_optimizer_offloaded_;
  bool are_weights_offloaded_;

  torch::Tensor weights_;       // what the parameters view; under stage 3 without memory unless acquired
  torch::Tensor kept_weights_;  // the updated part, in the same type
  // Whole, from its first term until it is cleared; from stage 2, until it is reduced.
  torch::Tensor gradient_;
  torch::Tensor kept_gradient_;  // the updated part, from stage 2
  AdamState state_;              // of the updated part; its weights are kept_weights_ where they can be
  int acquisitions_ = 0;
  int64_t writes_seen_ = 0;
  Pending weights_arriving_;
  std::optional<Pending> reducing_;
};

}  // namespace deepscale
