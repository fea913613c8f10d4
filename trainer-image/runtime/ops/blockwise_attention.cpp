// Attention from matrix products, in fp32. A block of queries meets just the keys that it sees, so there is
// no matrix of all scores, and on a CPU a block's stay in the cache. ATen's kernel for CPUs computes much of
// the masked half, and runs at under half the rate of a matrix product.

#include <ATen/Parallel.h>

#include <numeric>

#include "trainer-image/runtime/comm/saved_value.h"
#include "trainer-image/runtime/ops/attention_kernels.h"
#include "trainer-image/runtime/ops/fused.h"

namespace deepscale::fused {
namespace {

/// The queries of one sample, from `begin` to `end`, of all heads that share one head of keys.
struct QueryBlock {
  int64_t sample, key_head, sharing, begin, end;
  int64_t first_query;  // the position at which the tensor of queries begins
  int64_t first_key;    // that any of them sees
  int64_t share;        // blocks of one share are never worked on at the same time

  /// Its part of a tensor that is laid out like the queries, as [positions, sharing, channels].
  Tensor of(const Tensor& all) const {
    return all.as_strided({end - begin, sharing, all.size(3)}, {all.stride(2), all.stride(1), all.stride(3)},
                          all.storage_offset() + sample * all.stride(0) + key_head * sharing * all.stride(1) +
                              (begin - first_query) * all.stride(2));
  }
  Tensor rows_of(const Tensor& all) const { return of(all).flatten(0, 1).to(torch::kFloat); }
  void store(const Tensor& rows, const Tensor& all) const {
    of(all).copy_(rows.view({end - begin, sharing, -1}));
  }

  /// The part of a tensor like the keys that it sees.
  Tensor seen(const Tensor& all) const {
    return all.as_strided(
        {end - first_key, all.size(3)}, {all.stride(2), all.stride(3)},
        all.storage_offset() + sample * all.stride(0) + key_head * all.stride(1) + first_key * all.stride(2));
  }
  Tensor seen_rows(const Tensor& all) const { return seen(all).to(torch::kFloat); }

  kernels::ScoreMask mask(const AttentionSpec& spec) const {
    const auto [first_sample, first_head, no_channel] = spec.dropout.offsets;
    return {.first_position = int(begin),
            .first_key = int(first_key),
            .sharing = int(sharing),
            .first_head = int(first_head + key_head * sharing),
            .window = int(spec.window > 0 ? spec.window : end),
            .noise = kernels::noise_of(spec.dropout.seed, spec.dropout.rate)[first_sample + sample],
            .record_starts = spec.records
                                 ? spec.records.starts.data_ptr<int>() + sample * spec.records.starts.size(1)
                                 : nullptr};
  }
};

/// Into how many shares each head's blocks are dealt, so that all threads have as much to do.
int64_t shares_for(const Tensor& keys) {
  const int64_t threads = keys.is_cpu() ? at::get_num_threads() : 1;
  const int64_t heads = keys.size(0) * keys.size(1);
  return heads >= 8 * threads ? 1 : std::min<int64_t>(threads / std::gcd(threads, heads), 8);
}

void for_each_query_block(const Tensor& queries, const Tensor& keys, const AttentionSpec& spec,
                          const std::function<void(const QueryBlock&)>& work) {
  const int64_t positions = keys.is_cpu() ? 64 : 512;
  const int64_t shares = shares_for(keys);
  const int64_t key_heads = keys.size(1);
  const int64_t length = keys.size(2);
  const int64_t first_query = length - queries.size(2);
  const auto run = [&](int64_t first, int64_t last) {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;  // each thread has a mode of its own
    for (int64_t task = first; task < last; ++task) {
      for (int64_t begin = first_query; begin < length; begin += positions) {
        // Later blocks cost more, so they are dealt there and back.
        const int64_t turn = begin / positions % (2 * shares);
        if (std::min(turn, 2 * shares - 1 - turn) != task % shares) continue;
        const int64_t sample = task / shares / key_heads;
        const int64_t first_key =
            std::max(spec.records.start_at(sample, begin), spec.window > 0 ? begin + 1 - spec.window : 0);
        work({sample, task / shares % key_heads, queries.size(1) / key_heads, begin,
              std::min(begin + positions, length), first_query, first_key, task % shares});
      }
    }
  };
  const int64_t tasks = keys.size(0) * key_heads * shares;
  keys.is_cpu() ? at::parallel_for(0, tasks, 1, run) : run(0, tasks);
}

/// Zeros in fp32, laid out like the heads that a linear layer makes.
Tensor zero_heads(const Tensor& like, int64_t channels) {
  return torch::zeros({like.size(0), like.size(2), like.size(1), channels},
                      like.options().dtype(torch::kFloat))
      .transpose(1, 2);
}

struct BlockwiseAttention : torch::autograd::Function<BlockwiseAttention> {
  static Tensor forward(Context* context, const Tensor& queries, const Tensor& keys, const Tensor& values,
                        const AttentionSpec& spec) {
    Tensor output = empty_heads(queries, values.size(3));
    const Tensor log_sums = zero_heads(queries, 1);
    for_each_query_block(queries, keys, spec, [&](const QueryBlock& block) {
      const Tensor weights = block.rows_of(queries).mm(block.seen_rows(keys).t());
      const Tensor sums = torch::empty({weights.size(0)}, weights.options());
      launch(kernels::Softmax{Elements{weights}, Elements{sums}, block.mask(spec), float(spec.scale),
                              int(weights.size(1))},
             sums.numel(), sums.device());
      block.store(sums, log_sums);
      block.store(weights.mm(block.seen_rows(values)), output);
    });
    context->save_for_backward({queries, keys, values, log_sums});
    save_value(context, spec);
    return output;
  }

  static Gradients backward(Context* context, const Gradients& given) {
    const auto saved = context->get_saved_variables();
    const Tensor& queries = saved[0];
    const Tensor& keys = saved[1];
    const Tensor& values = saved[2];
    const auto& spec = saved_value<AttentionSpec>(context);
    const int64_t shares = shares_for(keys);
    const Tensor query_gradient = empty_heads(queries, queries.size(3));
    std::vector<Tensor> key_terms;
    std::vector<Tensor> value_terms;
    for (int64_t share = 0; share < shares; ++share) {
      key_terms.push_back(zero_heads(keys, keys.size(3)));
      value_terms.push_back(zero_heads(values, values.size(3)));
    }
    for_each_query_block(queries, keys, spec, [&](const QueryBlock& block) {
      const Tensor own_queries = block.rows_of(queries);
      const Tensor seen_keys = block.seen_rows(keys);
      const Tensor output_gradient = block.rows_of(given[0]);
      const Tensor weights = own_queries.mm(seen_keys.t());
      const Tensor gradient = output_gradient.mm(block.seen_rows(values).t());
      const Tensor log_sums = block.of(saved[3]).contiguous();
      launch(kernels::SoftmaxBackward{Elements{weights}, Elements{log_sums}, Elements{gradient},
                                      block.mask(spec), float(spec.scale), int(weights.size(1))},
             log_sums.numel(), log_sums.device());
      block.seen(value_terms[block.share]).addmm_(weights.t(), output_gradient);
      block.seen(key_terms[block.share]).addmm_(gradient.t(), own_queries);
      block.store(gradient.mm(seen_keys), query_gradient);
    });
    for (int64_t share = 1; share < shares; ++share) {
      key_terms[0] += key_terms[share];
      value_terms[0] += value_terms[share];
    }
    return {query_gradient, key_terms[0].to(keys.dtype()), value_terms[0].to(values.dtype()), {}};
  }
};

}  // namespace

Tensor blockwise_attention(const Heads& heads, const AttentionSpec& spec) {
  return BlockwiseAttention::apply(heads.queries, heads.keys, heads.values, spec);
}

}  // namespace deepscale::fused
