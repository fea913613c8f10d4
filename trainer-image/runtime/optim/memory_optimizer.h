#pragma once

#include <map>

#include "lib/training/options.h"
#include "trainer-image/runtime/device/device.h"
#include "trainer-image/runtime/parallel/block.h"

namespace deepscale {

/// Keeps memory off the device: it places model state on the host where that is offloaded, and with
/// `recompute` it drops a block's activations and makes them again for the backward pass. On a CPU the host
/// is the device, so there offload saves nothing.
class MemoryOptimizer {
 public:
  enum class Kind { kWorking, kParameters, kOptimizer };

  /// What the backward pass needs of a block's forward pass.
  struct Trace {
    torch::Tensor input;
    torch::Tensor output;  ///< Undefined while it awaits recomputing.
    Pass pass;
    int64_t block = 0;
  };

  /// All measured.
  struct Statistics {
    MemoryUse device;
    int64_t offloaded_bytes = 0;
    /// The activations of one micro-batch that were dropped, and would otherwise all be held at once.
    int64_t recomputed_bytes = 0;

    int64_t saved_bytes() const { return offloaded_bytes + recomputed_bytes; }
  };

  MemoryOptimizer(torch::Device device, const TrainingOptions& options);

  bool is_offloaded(Kind kind) const;

  /// Zeros, where that kind lives. Offloaded from a GPU they are pinned.
  torch::Tensor zeros(Kind kind, int64_t count, torch::ScalarType type);

  /// Runs the block, whose `number` in the model gives it random numbers of its own. Returns the output, cut
  /// off from the graph. `keep` rules out recomputing, for a block whose backward pass comes next.
  torch::Tensor forward(const Block& block, int64_t number, const torch::Tensor& input, const Pass& pass,
                        bool keep, Trace& trace);

  /// Adds to the parameters' gradients and returns the input's, if it wants one. `extra_weight` is the
  /// gradient of the block's own loss term.
  torch::Tensor backward(const Block& block, Trace trace, const torch::Tensor& output_gradient,
                         double extra_weight);

  Statistics statistics() const;

 private:
  void run(const Block& block, Trace& trace) const;

  torch::Device device_;
  ZeroSpec zero_;
  bool recompute_;
  int64_t offloaded_bytes_ = 0;
  std::map<int64_t, int64_t> recomputed_bytes_;  // by block
};

}  // namespace deepscale
