#include "trainer-image/runtime/ops/gradient_sum.h"

#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/graph_task.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>

namespace deepscale {
namespace {

namespace autograd = torch::autograd;

/// Moves what autograd has left with a parameter into the sum. It is also how a backward pass finds that.
struct SumHook : autograd::PostAccumulateGradHook {
  SumHook(std::function<torch::Tensor()> sum, std::function<void()> when_complete,
          std::function<bool(const torch::Tensor&)> adopt)
      : sum(std::move(sum)), when_complete(std::move(when_complete)), adopt(std::move(adopt)) {}

  void operator()(const autograd::Variable& parameter) override {
    if (!parameter.grad().defined()) return;
    if (const torch::Tensor term = std::exchange(parameter.mutable_grad(), {}); !adopt || !adopt(term))
      sum().add_(term);
    when_complete();
  }

  std::function<torch::Tensor()> sum;
  std::function<void()> when_complete;
  std::function<bool(const torch::Tensor&)> adopt;
};

/// Undefined if the parameter has no collector, or if a user's hook or the caller of autograd wants the
/// gradient.
torch::Tensor gradient_sum_of(const torch::Tensor& parameter) {
  const auto* chosen_inputs = autograd::get_current_graph_task_exec_info();
  if (!parameter.requires_grad() || torch::GradMode::is_enabled() ||
      (chosen_inputs && !chosen_inputs->empty()))
    return {};
  const auto* hook = dynamic_cast<SumHook*>(autograd::impl::post_acc_grad_hooks(parameter).get());
  if (!hook) return {};
  const auto& hooks =
      *autograd::impl::get_autograd_meta(parameter)->cpp_hooks_list_;  // a removed one is empty
  const bool is_only_ours =
      std::ranges::count_if(hooks, [](const auto& each) { return each != nullptr; }) == 1;
  return is_only_ours ? hook->sum() : torch::Tensor();
}

}  // namespace

GradientCollector::GradientCollector(torch::Tensor parameter, std::function<torch::Tensor()> sum,
                                     const std::function<void()>& when_complete,
                                     std::function<bool(const torch::Tensor&)> adopt)
    : parameter_(std::move(parameter)) {
  if (!parameter_.requires_grad()) return;
  // Where every term has gone to the sum, not every version of LibTorch calls the other hook.
  hook_ = parameter_.register_hook([when_complete](const torch::Tensor& gradient) {
    if (!gradient.defined()) when_complete();
  });
  autograd::impl::set_post_acc_grad_hooks(
      parameter_, std::make_unique<SumHook>(std::move(sum), when_complete, std::move(adopt)));
}

GradientCollector::~GradientCollector() {
  if (!hook_) return;
  parameter_.remove_hook(*hook_);
  autograd::impl::set_post_acc_grad_hooks(parameter_, nullptr);
}

torch::Tensor add_to_sum(const torch::Tensor& parameter,
                         const std::function<void(const torch::Tensor&)>& add) {
  if (const torch::Tensor sum = gradient_sum_of(parameter); sum.defined()) {
    add(sum);
    return {};
  }
  const torch::Tensor own = torch::zeros(parameter.sizes(), parameter.options().dtype(torch::kFloat));
  add(own);
  return own.to(parameter.dtype());
}

torch::Tensor term_for(const torch::Tensor& parameter, const torch::Tensor& term) {
  return add_to_sum(parameter, [&](const torch::Tensor& sum) { sum.add_(term); });
}

void add_product(torch::Tensor sum, const torch::Tensor& left, const torch::Tensor& right) {
  if (left.scalar_type() == torch::kFloat) {
    sum.addmm_(left, right);
  } else if (sum.is_cuda() && left.numel() > 0 && right.numel() > 0) {
    at::addmm_out(sum, sum, left, right, torch::kFloat);
  } else {
    sum.add_(left.mm(right));  // a CPU has no product of 16 bits with a result in fp32
  }
}

}  // namespace deepscale
