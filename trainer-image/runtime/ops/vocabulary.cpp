#include "trainer-image/runtime/ops/vocabulary.h"

#include "trainer-image/runtime/comm/collectives.h"

namespace deepscale {

torch::Tensor Vocabulary::embed(const torch::Tensor& input, std::optional<int64_t> padding_token) const {
  const int64_t padding_row =
      padding_token && tokens.contains(*padding_token) ? *padding_token - tokens.begin : -1;
  if (group.size() == 1) return operations.embedding(weight, input, padding_row);
  const torch::Tensor rows = input - tokens.begin;
  const torch::Tensor is_ours = (rows >= 0) & (rows < tokens.size());
  return reduce_scatter_sequence(
      operations.embedding(weight, rows * is_ours, padding_row) * is_ours.unsqueeze(-1), group);
}

torch::Tensor Vocabulary::summed_cross_entropy(const torch::Tensor& logits,
                                               const torch::Tensor& targets) const {
  const torch::Tensor scores = logits.flatten(0, 1).to(torch::kFloat);
  const torch::Tensor wanted = targets.flatten();
  if (group.size() == 1)
    return torch::cross_entropy_loss(scores, wanted, {}, at::Reduction::Sum, /*ignore_index=*/-1);

  const torch::Tensor highest = scores.detach().amax(1);
  group.all_reduce_max(highest).wait();
  const torch::Tensor shifted = scores - highest.unsqueeze(1);
  const torch::Tensor columns = wanted - tokens.begin;
  const torch::Tensor is_ours = (columns >= 0) & (columns < tokens.size());
  const torch::Tensor at_target = shifted.gather(1, (columns * is_ours).unsqueeze(1)).squeeze(1) * is_ours;
  const torch::Tensor totals = all_reduce_terms(torch::stack({shifted.exp().sum(1), at_target}), group);
  return ((totals[0].log() - totals[1]) * (wanted >= 0)).sum();
}

}  // namespace deepscale
