#include "trainer-image/runtime/ops/fused.h"
#include "trainer-image/runtime/ops/gradient_sum.h"

namespace deepscale::fused {
namespace {

void add_lookups(const Tensor& sum, const Tensor& rows, const Tensor& terms, int64_t padding_row) {
  const auto [sorted, order] = rows.flatten().sort(/*stable=*/true, 0, false);
  const kernels::SortedLookups lookups{Elements{sorted}, sorted.numel(), padding_row};
  const int64_t spans = (lookups.count + kernels::kLookupsInSpan - 1) / kernels::kLookupsInSpan;
  const int width = static_cast<int>(sum.size(1));
  const Tensor carried = torch::empty({spans, width}, sum.options());
  launch_like<kernels::AddLookups>(terms, spans, Elements{terms}, Elements{order}, lookups, Elements{sum},
                                   Elements{carried}, width);
  launch(kernels::AddCarried{lookups, Elements{sum}, Elements{carried}, width}, spans, sum.device());
}

struct SummingEmbedding : torch::autograd::Function<SummingEmbedding> {
  static Tensor forward(Context* context, const Tensor& weight, const Tensor& rows, int64_t padding_row) {
    context->save_for_backward({weight, rows});
    context->saved_data["padding"] = padding_row;
    return torch::embedding(weight, rows);
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const auto saved = context->get_saved_variables();
    const Tensor gradient = add_to_sum(saved[0], [&](const Tensor& sum) {
      add_lookups(sum, saved[1], given[0].contiguous(), context->saved_data["padding"].toInt());
    });
    return {gradient, {}, {}};
  }
};

}  // namespace

Tensor embedding(const Tensor& weight, const Tensor& rows, int64_t padding_row) {
  return SummingEmbedding::apply(weight, rows, padding_row);
}

}  // namespace deepscale::fused
