#pragma once

#include <torch/nn/module.h>
#include <torch/types.h>

#include <functional>
#include <string>
#include <vector>

#include "lib/model/box.h"
#include "trainer-image/runtime/ops/heads.h"

namespace deepscale {

struct Parameter {
  /// Which ranks of a pipeline stage hold the same values.
  enum class Copies { kAll, kDataParallel, kSameExpert, kSameWholeExpert };

  struct Part {
    std::string name;
    Shape whole;  ///< The shape of the tensor called `name`,
    Box box;      ///< and the part of that which this is.
  };

  /// What the block computes with. The optimizer points it at memory of its own, and takes over any values
  /// that it had on the first of its copies. If it requires no gradient it is frozen: only the weights are
  /// held, and a checkpoint has it only if the optimizer is told so.
  torch::Tensor tensor;
  /// What checkpoints call it. Several are stacked along the first dimension, so that one product serves all.
  std::vector<Part> parts;
  Copies copies = Copies::kAll;

  Shape shape() const;
  bool is_frozen() const { return !tensor.requires_grad(); }
  int64_t elements() const { return element_count(shape()); }
};

/// What a block may know of the micro-batch that passes through it.
struct Pass {
  bool is_training = true;
  uint64_t random_stream = 0;  ///< Depends on the seed and the step alone.
  int64_t first_sample = 0;    ///< Its place in the step's global batch.
  int64_t length = 0;          ///< The size of the model's input in its second dimension, if it has one.
  /// A block may set this to a term of its own, summed over the samples. The mean over the global batch is
  /// added to the loss.
  torch::Tensor extra_loss;
  /// Where these are given, the model's last block returns its summed loss against them. The backward pass
  /// will give that the gradient `loss_gradient`.
  torch::Tensor targets;
  double loss_gradient = 1;
  Records records;      ///< Where several share a sample.
  SequenceShare share;  ///< If there is one, the input and the targets have only its positions.

  int64_t whole_length() const { return share ? share.length : length; }
  /// For a tensor whose positions begin at the `first` of the input's.
  DropoutMask dropout_mask(double rate, uint64_t place, int64_t first) const;
};

/// One link of a model, which is a sequence of them. Pipelines cut between blocks, and ZeRO-3 and recompute
/// work a block at a time.
struct Block {
  using Forward = std::function<torch::Tensor(const torch::Tensor&, Pass&)>;

  Forward forward;
  std::vector<Parameter> parameters;  ///< All that it uses, so a tied one is listed by several blocks.
  /// They start like the parameters. Then each rank has its own, and checkpoints keep the first rank's.
  std::vector<torch::Tensor> buffers;
  bool is_light = false;         ///< It goes with its neighbour, and does not count when stages are balanced.
  bool has_fixed_shape = false;  ///< The model's input decides its output's shape, alike for all such blocks.
};

/// The module's parameters, as `name`.PARAMETER, and its buffers.
Block make_block(torch::nn::Module& module, const std::string& name, Block::Forward forward);

/// A block from a module holder or a shared pointer to a module, whose `forward` takes and returns a tensor.
template <typename ModulePointer>
Block make_block(ModulePointer module, const std::string& name = "") {
  torch::nn::Module& plain = *module;
  return make_block(
      plain, name,
      [module = std::move(module)](const torch::Tensor& input, Pass& pass) mutable -> torch::Tensor {
        module->train(pass.is_training);
        return module->forward(input);
      });
}

}  // namespace deepscale
