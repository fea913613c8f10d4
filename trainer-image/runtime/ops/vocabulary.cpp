#include "trainer-image/runtime/ops/vocabulary.h"

#include <torch/csrc/autograd/custom_function.h>

#include <span>

#include "trainer-image/runtime/comm/collectives.h"
#include "trainer-image/runtime/device/device.h"

namespace deepscale {
namespace {

/// Knowing each row's place in the result, the backward pass gathers too, where index_select's would add with
/// atomics. The rows that are left out have the place after the last.
struct SelectRows : torch::autograd::Function<SelectRows> {
  static torch::Tensor forward(torch::autograd::AutogradContext* context, const torch::Tensor& rows,
                               const torch::Tensor& chosen, const torch::Tensor& places) {
    context->save_for_backward({places});
    return rows.index_select(0, chosen);
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& given) {
    return {torch::constant_pad_nd(given[0], {0, 0, 0, 1}).index_select(0, context->get_saved_variables()[0]),
            {},
            {}};
  }
};

}  // namespace

TargetRows rows_with_targets(const torch::Tensor& hidden, const torch::Tensor& targets) {
  const torch::Device device = hidden.device();
  const torch::Tensor on_host = targets.to(torch::kCPU, torch::kLong).contiguous();
  const std::span all(on_host.const_data_ptr<int64_t>(), on_host.numel());
  std::vector<int64_t> chosen = {0};  // so that there is a row
  for (int64_t row = 1; row < std::ssize(all); ++row) {
    if (all[row] >= 0) chosen.push_back(row);
  }
  if (chosen.size() == all.size()) return {hidden, send_to(device, targets)};
  std::vector<int64_t> places(all.size(), std::ssize(chosen));
  std::vector<int64_t> wanted;
  for (const int64_t row : chosen) {
    places[row] = std::ssize(wanted);
    wanted.push_back(all[row]);
  }
  const auto sent = [&](const std::vector<int64_t>& numbers) {
    return send_to(device, torch::tensor(numbers));
  };
  return {SelectRows::apply(hidden.flatten(0, 1), sent(chosen), sent(places)).unsqueeze(0),
          sent(wanted).unsqueeze(0)};
}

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
