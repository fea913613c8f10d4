#pragma once

#include "lib/planner/workload.h"

namespace deepscale::planner {

/// A block's activations for one micro-batch on one rank, in bytes.
struct Activations {
  double input = 0;    ///< All that stays if the block is recomputed.
  double saved = 0;    ///< What its backward pass needs, the input included.
  double working = 0;  ///< The most that comes on top while it runs; for the head, the loss.
};

/// Counts the tensors that autograd keeps. Tokens are taken to spread evenly over the experts.
PerBlock<Activations> activations_of(const ModelConfig& model, const Workload& work);

}  // namespace deepscale::planner
