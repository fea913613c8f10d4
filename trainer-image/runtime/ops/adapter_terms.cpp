#include "trainer-image/runtime/ops/adapter_terms.h"

#include "trainer-image/runtime/ops/fused.h"
#include "trainer-image/runtime/ops/gradient_sum.h"

namespace deepscale::fused {
namespace {

Tensor outputs_of(const Tensor& all, const Adapter& adapter) {
  return all.narrow(1, adapter.first_output, adapter.b.size(0));
}

}  // namespace

Tensor AdapterTerms::dropped(const Tensor& rows, const Adapter& adapter) const {
  return dropout(rows.view({samples_, -1, rows.size(1)}), adapter.dropout).view_as(rows);
}

Tensor AdapterTerms::first_matrices() const {
  std::vector<Tensor> all;
  std::ranges::transform(adapters_, std::back_inserter(all), &Adapter::a);
  return all.size() == 1 ? all.front() : torch::cat(all);
}

Tensor AdapterTerms::share(const Tensor& narrow, size_t index) const {
  const int64_t rank = adapters_.front().a.size(0);
  return narrow.narrow(1, static_cast<int64_t>(index) * rank, rank);
}

Tensor AdapterTerms::forward(const Tensor& input, const Tensor& output) const {
  if (adapters_.empty()) return {};
  const double scale = adapters_.front().scale;
  Tensor narrow =
      torch::empty({input.size(0), std::ssize(adapters_) * adapters_.front().a.size(0)}, input.options());
  if (!drops()) narrow.addmm_(input, first_matrices().t(), /*beta=*/0, scale);
  for (size_t i = 0; i < adapters_.size(); ++i) {
    const Adapter& adapter = adapters_[i];
    if (drops()) share(narrow, i).addmm_(dropped(input, adapter), adapter.a.t(), /*beta=*/0, scale);
    outputs_of(output, adapter).addmm_(share(narrow, i), adapter.b.t());
  }
  return narrow;
}

void AdapterTerms::start_backward(const Tensor& output_gradient, const Tensor& narrow) {
  if (adapters_.empty()) return;
  narrow_gradient_ = torch::empty_like(narrow);
  gradients_.resize(2 * adapters_.size());
  for (size_t i = 0; i < adapters_.size(); ++i) {
    const Adapter& adapter = adapters_[i];
    const Tensor own = outputs_of(output_gradient, adapter);
    share(narrow_gradient_, i).addmm_(own, adapter.b, /*beta=*/0, adapter.scale);
    gradients_[2 * i + 1] =
        add_to_sum(adapter.b, [&](const Tensor& sum) { add_product(sum, own.t(), share(narrow, i)); });
  }
}

void AdapterTerms::add_input_gradient(Tensor gradient) const {
  if (adapters_.empty()) return;
  if (!drops()) {
    gradient.addmm_(narrow_gradient_, first_matrices());
    return;
  }
  for (size_t i = 0; i < adapters_.size(); ++i)
    gradient += dropped(share(narrow_gradient_, i).mm(adapters_[i].a), adapters_[i]);
}

std::vector<Tensor> AdapterTerms::finish_backward(const Tensor& input) {
  for (size_t i = 0; i < adapters_.size(); ++i) {
    const Adapter& adapter = adapters_[i];
    gradients_[2 * i] = add_to_sum(adapter.a, [&](const Tensor& sum) {
      add_product(sum, share(narrow_gradient_, i).t(), drops() ? dropped(input, adapter) : input);
    });
  }
  return std::move(gradients_);
}

}  // namespace deepscale::fused
