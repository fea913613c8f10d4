#pragma once

#include "trainer-image/runtime/parallel/block.h"

namespace deepscale {

/// Splits a model by layer: consecutive blocks go to each stage, which is a device of its own, or a virtual
/// stage of one.
class ModelParallel {
 public:
  struct Shard {
    Range blocks;
    int64_t parameters = 0;  ///< The elements that a rank of that stage computes with.
  };

  /// The blocks need not divide evenly. Throws InputError if they are fewer than the stages, or if a
  /// parameter is shared between stages other than the first and the last.
  ModelParallel(std::vector<Block> blocks, int stages);

  const std::vector<Shard>& shards() const { return shards_; }
  std::vector<Block> blocks_of(int stage) const;

  /// The trained parameters that the first and the last stage both use.
  const std::vector<torch::Tensor>& tied() const { return tied_; }

 private:
  void count_parameters();

  std::vector<Block> blocks_;
  std::vector<Shard> shards_;
  std::vector<torch::Tensor> tied_;
};

}  // namespace deepscale
