#include "trainer-image/runtime/parallel/expert.h"

#include <torch/csrc/autograd/custom_function.h>

#include "trainer-image/runtime/comm/collectives.h"

namespace deepscale {
namespace {

/// Repeats each row `copies` times, and puts those in an order. Knowing the inverse, the backward pass only
/// gathers too, where index_select's would add with atomics.
struct Reorder : torch::autograd::Function<Reorder> {
  static torch::Tensor forward(torch::autograd::AutogradContext* context, const torch::Tensor& rows,
                               const torch::Tensor& order, const torch::Tensor& inverse, int64_t copies) {
    context->save_for_backward({inverse});
    context->saved_data["copies"] = copies;
    return rows.index_select(0, copies > 1 ? order.floor_divide(copies) : order);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& given) {
    const int64_t copies = context->saved_data["copies"].toInt();
    const torch::Tensor terms = given[0].index_select(0, context->get_saved_variables()[0]);
    return {copies > 1 ? terms.unflatten(0, {-1, copies}).sum(1) : terms, {}, {}, {}};
  }
};

/// Calls `compute` with a copy of a row for each of its `keys` [rows, copies], sorted by those, which are
/// below `count`. Returns its results in the order of the keys.
torch::Tensor in_order_of(const torch::Tensor& keys, int64_t count, const torch::Tensor& rows,
                          const OwnExperts& compute) {
  const auto [sorted, order] = keys.flatten().sort(/*stable=*/true, 0, false);
  const torch::Tensor inverse = order.argsort();
  const torch::Tensor ends =
      torch::searchsorted(sorted, torch::arange(count, keys.options()), /*out_int32=*/true, /*right=*/true);
  return Reorder::apply(compute(Reorder::apply(rows, order, inverse, keys.size(1)), ends), inverse, order, 1);
}

/// Has the ranks that hold them compute rows that are sorted by expert.
torch::Tensor compute_where_held(const torch::Tensor& rows, const torch::Tensor& ends,
                                 const OwnExperts& compute, const Group& group) {
  const int64_t own = ends.numel() / group.size();
  const std::vector<int64_t> one_each(group.size(), 1);
  // Both are [rank, expert of the receiving rank].
  const torch::Tensor sent = torch::constant_pad_nd(ends, {1, 0}).diff().to(torch::kLong).view({-1, own});
  const torch::Tensor received = group.all_to_all(sent, one_each, one_each);
  const torch::Tensor totals = torch::stack({sent, received}).sum(2).cpu();
  const int64_t* numbers = totals.const_data_ptr<int64_t>();
  const std::vector<int64_t> sent_to(numbers, numbers + group.size());
  const std::vector<int64_t> received_from(numbers + group.size(), numbers + totals.numel());

  const torch::Tensor arrived = all_to_all_rows(rows, group, sent_to, received_from);
  const torch::Tensor places = torch::arange(arrived.size(0), sent.options());
  const torch::Tensor expert_of_row =
      torch::searchsorted(received.flatten().cumsum(0), places, /*out_int32=*/false, /*right=*/true) % own;
  return all_to_all_rows(in_order_of(expert_of_row.unsqueeze(1), own, arrived, compute), group, received_from,
                         sent_to);
}

}  // namespace

torch::Tensor apply_experts(const torch::Tensor& tokens, const torch::Tensor& choices, int64_t experts,
                            const OwnExperts& compute, const Group& group) {
  const auto compute_anywhere = [&](const torch::Tensor& rows, const torch::Tensor& ends) {
    return group.size() == 1 ? compute(rows, ends) : compute_where_held(rows, ends, compute, group);
  };
  return in_order_of(choices, experts, tokens, compute_anywhere).unflatten(0, choices.sizes());
}

}  // namespace deepscale
