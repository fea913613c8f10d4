#pragma once

#include "trainer-image/runtime/ops/operations.h"

namespace deepscale::fused {

/// The adapters' part in one call of a fused linear layer. Their terms are added in place, and without
/// dropout their first matrices make one product. Its tensors have a row for each token.
class AdapterTerms {
 public:
  using Tensor = torch::Tensor;

  /// The adapters, which may be none, must outlive it.
  AdapterTerms(const std::vector<Adapter>& adapters, int64_t samples)
      : adapters_(adapters), samples_(samples) {}

  /// Adds to `output`, and returns what the backward pass needs: the scaled results of the first matrices.
  Tensor forward(const Tensor& input, const Tensor& output) const;

  // The backward pass, in this order.
  void start_backward(const Tensor& output_gradient, const Tensor& narrow);
  void add_input_gradient(Tensor gradient) const;
  /// What the pass must return for each adapter's A and B.
  std::vector<Tensor> finish_backward(const Tensor& input);

 private:
  bool drops() const { return adapters_.front().dropout.rate > 0; }
  Tensor dropped(const Tensor& rows, const Adapter& adapter) const;
  Tensor first_matrices() const;
  /// The columns that belong to an adapter, among those of all.
  Tensor share(const Tensor& narrow, size_t index) const;

  const std::vector<Adapter>& adapters_;
  int64_t samples_;
  Tensor narrow_gradient_;
  std::vector<Tensor> gradients_;
};

}  // namespace deepscale::fused
