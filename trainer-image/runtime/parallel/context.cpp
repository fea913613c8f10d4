#include "trainer-image/runtime/parallel/context.h"

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/training/context.h"
#include "trainer-image/runtime/comm/saved_value.h"
#include "trainer-image/runtime/device/device.h"

namespace deepscale {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// Moves tensors [batch, positions, ...] between a rank's own positions and all of them.
class SequenceExchange {
 public:
  SequenceExchange(Group group, int64_t length) : group_(std::move(group)), length_(length) {}

  torch::Tensor empty_whole(const torch::Tensor& own) const {
    std::vector<int64_t> shape = own.sizes().vec();
    shape[1] = length_;
    return torch::empty(shape, own.options());
  }

  void gather(const torch::Tensor& own, const torch::Tensor& whole) const {
    const torch::Tensor by_rank = zeros_by_rank(own);
    by_rank[group_.rank()].narrow(1, 0, own.size(1)).copy_(own);
    group_.all_gather(by_rank.view(-1)).wait();
    for_each_chunk(by_rank, whole, [](const auto& part, const auto& in_order) { in_order.copy_(part); });
  }

  torch::Tensor reduce_scatter(const torch::Tensor& whole) const {
    const torch::Tensor by_rank = zeros_by_rank(whole);
    for_each_chunk(by_rank, whole, [](const auto& part, const auto& in_order) { part.copy_(in_order); });
    group_.reduce_scatter(by_rank.view(-1)).wait();
    return by_rank[group_.rank()].narrow(1, 0, positions_of(group_.rank())).clone();
  }

 private:
  int64_t positions_of(int rank) const {
    const auto [early, late] = context_chunks(length_, group_.size(), rank);
    return early.size() + late.size();
  }

  /// [ranks, batch, the most positions of any, ...]
  torch::Tensor zeros_by_rank(const torch::Tensor& like) const {
    std::vector<int64_t> shape = like.sizes().vec();
    shape[1] = (length_ + group_.size() - 1) / group_.size();
    shape.insert(shape.begin(), group_.size());
    return torch::zeros(shape, like.options());
  }

  void for_each_chunk(const torch::Tensor& by_rank, const torch::Tensor& whole, const auto& use) const {
    for (int rank = 0; rank < group_.size(); ++rank) {
      for (int64_t before = 0; const Range& chunk : context_chunks(length_, group_.size(), rank)) {
        use(by_rank[rank].narrow(1, before, chunk.size()), whole.narrow(1, chunk.begin, chunk.size()));
        before += chunk.size();
      }
    }
  }

  Group group_;
  int64_t length_;
};

struct GatherSequence : torch::autograd::Function<GatherSequence> {
  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& own,
                               const SequenceExchange& exchange) {
    save_value(context, exchange);
    torch::Tensor whole = exchange.empty_whole(own);
    exchange.gather(own, whole);
    return whole;
  }

  static variable_list backward(AutogradContext* context, const variable_list& given) {
    return {saved_value<SequenceExchange>(context).reduce_scatter(given[0]), {}};
  }
};

/// Joins the outputs of a rank's two chunks. From then until the backward pass reaches it, what was gathered
/// has no memory, though the attention's graph keeps its views.
struct JoinAndRelease : torch::autograd::Function<JoinAndRelease> {
  struct Gathered {
    SequenceExchange exchange;
    torch::Tensor own;
    torch::Tensor whole;  // an alias whose changes autograd does not count
  };

  static torch::Tensor forward(AutogradContext* context, const torch::Tensor& early,
                               const torch::Tensor& late, const Gathered& gathered) {
    set_memory(gathered.whole, false);
    save_value(context, std::pair(gathered, early.size(2)));
    return torch::cat({early.transpose(1, 2), late.transpose(1, 2)}, 1);
  }

  static variable_list backward(AutogradContext* context, const variable_list& given) {
    // Taken out, or it would last as long as the block's graph.
    const auto [gathered, early] = saved_value<std::pair<Gathered, int64_t>>(context);
    context->saved_data.clear();
    set_memory(gathered.whole, true);
    gathered.exchange.gather(gathered.own, gathered.whole);
    const torch::Tensor heads = given[0].transpose(1, 2);
    return {heads.slice(2, 0, early), heads.slice(2, early), {}};
  }
};

}  // namespace

SequenceShare share_sequence(int64_t length, const torch::Tensor& positions, const Group& group,
                             torch::Device device) {
  if (length < shortest_sequence(group.size())) {
    throw InputError(formatted("context {} needs sequences of {} tokens or more, and these have {}",
                               group.size(), shortest_sequence(group.size()), length));
  }
  SequenceShare share{length, context_chunks(length, group.size(), group.rank())};
  for (size_t i = 0; i < share.chunks.size() && positions.defined(); ++i)
    share.records[i] =
        find_records(positions.slice(1, 0, share.chunks[i].end), device, share.chunks[i].begin);
  return share;
}

torch::Tensor attend_across(const Group& group, const SequenceShare& share,
                            decltype(Operations::attention) attend, const Heads& own, AttentionSpec spec) {
  const SequenceExchange exchange(group, share.length);
  const torch::Tensor side_by_side = torch::cat({own.keys.transpose(1, 2), own.values.transpose(1, 2)}, -1);
  const torch::Tensor whole = GatherSequence::apply(side_by_side, exchange);
  const auto queries = own.queries.split_with_sizes({share.chunks[0].size(), share.chunks[1].size()}, 2);
  std::array<torch::Tensor, 2> outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto seen = whole.narrow(1, 0, share.chunks[i].end)
                          .transpose(1, 2)
                          .split_with_sizes({own.keys.size(3), own.values.size(3)}, 3);
    spec.records = share.records[i];
    outputs[i] = attend({queries[i], seen[0], seen[1]}, spec);
  }
  const JoinAndRelease::Gathered gathered{exchange, side_by_side.detach(), whole.variable_data()};
  return JoinAndRelease::apply(outputs[0], outputs[1], gathered).transpose(1, 2);
}

}  // namespace deepscale
