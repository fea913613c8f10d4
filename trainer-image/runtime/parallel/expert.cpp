#include "deepscale/parallel/expert.h"

#include "deepscale/parallel/collectives.h"

namespace deepscale {
namespace {

std::vector<int64_t> to_vector(const torch::Tensor& numbers) {
  const torch::Tensor on_host = numbers.cpu().contiguous();
  return {on_host.const_data_ptr<int64_t>(), on_host.const_data_ptr<int64_t>() + on_host.numel()};
}

/// Calls `call` with the rows sorted by their keys, and puts the rows that it returns back in the first
/// order.
torch::Tensor in_order_of(const torch::Tensor& keys, const torch::Tensor& rows, const Expert& call) {
  const torch::Tensor order = keys.argsort(/*stable=*/true, 0, false);
  return call(rows.index_select(0, order)).index_select(0, order.argsort());
}

}  // namespace

torch::Tensor apply_experts(const torch::Tensor& tokens, const torch::Tensor& choices,
                            const std::vector<Expert>& own_experts, const Group& group) {
  const int64_t own = std::ssize(own_experts);
  const std::vector<int64_t> one_each(group.size(), 1);
  // Both are [rank, expert of the receiving rank].
  const torch::Tensor sent = torch::bincount(choices.flatten(), {}, own * group.size()).view({-1, own});
  const torch::Tensor received = group.exchange(sent, one_each, one_each);
  const std::vector<int64_t> sent_to = to_vector(sent.sum(1));
  const std::vector<int64_t> received_from = to_vector(received.sum(1));

  const auto compute = [&](const torch::Tensor& by_expert) {
    std::vector<torch::Tensor> rows = by_expert.split_with_sizes(to_vector(received.sum(0)));
    for (int64_t expert = 0; expert < own; ++expert) rows[expert] = own_experts[expert](rows[expert]);
    return torch::cat(rows);
  };
  const auto compute_where_held = [&](const torch::Tensor& by_expert) {
    const torch::Tensor arrived = exchange_rows(by_expert, group, sent_to, received_from);
    const torch::Tensor expert_of_row = torch::repeat_interleave(received.flatten()) % own;
    return exchange_rows(in_order_of(expert_of_row, arrived, compute), group, received_from, sent_to);
  };
  const torch::Tensor copies = tokens.unsqueeze(1).expand({-1, choices.size(1), -1}).flatten(0, 1);
  return in_order_of(choices.flatten(), copies,
                     group.size() == 1 ? Expert(compute) : Expert(compute_where_held))
      .unflatten(0, choices.sizes());
}

}  // namespace deepscale
