#pragma once

// A weight's gradient is as large as the weight. The fused backward passes add it straight to the optimizer's
// sum, where autograd would make it whole for the optimizer to add.

#include <torch/types.h>

#include <functional>

namespace deepscale {

/// While it lives, the parameter's gradients go to an fp32 sum of the same shape.
class GradientCollector {
 public:
  /// `sum` is asked for at each use. `when_complete` is called once in each backward pass that reaches the
  /// parameter, after the last term. `adopt` may take a term over, in place of its being added.
  GradientCollector(torch::Tensor parameter, std::function<torch::Tensor()> sum,
                    const std::function<void()>& when_complete,
                    std::function<bool(const torch::Tensor&)> adopt = {});
  GradientCollector(const GradientCollector&) = delete;
  ~GradientCollector();

 private:
  torch::Tensor parameter_;
  std::optional<unsigned> hook_;
};

/// For a backward pass: calls `add` with an fp32 sum to add the parameter's gradient to. Returns what the
/// pass must return for the parameter, which is nothing where that sum was its collector's.
torch::Tensor add_to_sum(const torch::Tensor& parameter,
                         const std::function<void(const torch::Tensor&)>& add);

/// The same for a gradient that is already whole.
torch::Tensor term_for(const torch::Tensor& parameter, const torch::Tensor& term);

/// Adds a matrix product of any type to an fp32 sum.
void add_product(torch::Tensor sum, const torch::Tensor& left, const torch::Tensor& right);

}  // namespace deepscale
