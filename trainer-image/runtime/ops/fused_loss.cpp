// The head's product, the cross-entropy and both gradients, a chunk of tokens at a time. Only one chunk's
// logits ever exist, and their gradient takes their place.

#include "lib/training/loss_chunk.h"
#include "trainer-image/runtime/ops/fused.h"
#include "trainer-image/runtime/ops/gradient_sum.h"
#include "trainer-image/runtime/ops/vocabulary.h"

namespace deepscale::fused {
namespace {

constexpr int64_t kLogitAlignment = 8;

/// Each token's log-sum-exp and its target's logit, over the whole vocabulary.
std::pair<Tensor, Tensor> score(const Tensor& logits, const Tensor& columns, const Group& group) {
  const Tensor all = torch::empty({group.size(), 2, logits.size(0)}, logits.options().dtype(torch::kFloat));
  const Tensor own = all[group.rank()];
  launch_like<kernels::CrossEntropy>(logits, logits.size(0), Elements{logits}, Elements{columns},
                                     Elements{own[0]}, Elements{own[1]}, logits.stride(0), logits.size(1));
  if (group.size() == 1) return {own[0], own[1]};
  group.all_gather(all).wait();
  return {all.select(1, 0).logsumexp(0), all.select(1, 1).sum(0)};
}

/// Tensor cores want sizes and strides of whole 16 bytes. So in 16 bits the last few tokens of a vocabulary
/// such as GPT-2's get products of their own, and the rows of logits are padded.
std::vector<Range> vocabulary_parts(const Tensor& weight) {
  const int64_t size = weight.size(0);
  const int64_t aligned = size - size % kLogitAlignment;
  if (weight.element_size() > 2 || aligned == 0 || aligned == size) return {{0, size}};
  return {{0, aligned}, {aligned, size}};
}

/// The summed loss of `hidden` and `targets`, which have a row for each token. Where the two gradients are
/// defined, the first is set and the second added to.
Tensor loss_in_chunks(const Vocabulary& head, const Tensor& hidden, const Tensor& targets,
                      double result_gradient, const Tensor& hidden_gradient, const Tensor& weight_gradient) {
  const int64_t chunk = tokens_in_loss_chunk(hidden.is_cpu());
  const int64_t size = head.weight.size(0);
  const std::vector<Range> parts = vocabulary_parts(head.weight);
  const int64_t stride = parts.size() > 1 ? parts[0].end + kLogitAlignment : size;
  const Tensor room = torch::empty({std::min(chunk, hidden.size(0)), stride}, hidden.options());
  const Tensor all_columns = targets - head.tokens.begin;
  const Tensor counts = (targets >= 0).to(torch::kFloat);
  const Tensor weights = counts * result_gradient;
  const Tensor losses = torch::empty_like(counts);
  const auto cut = [](const Tensor& all, int dimension, Range part) {
    return all.slice(dimension, part.begin, part.end);
  };
  for (int64_t begin = 0; begin < hidden.size(0); begin += chunk) {
    const auto own = [&](const Tensor& all) { return all.slice(0, begin, begin + chunk); };
    const Tensor inputs = own(hidden);
    const Tensor logits = room.slice(0, 0, inputs.size(0)).slice(1, 0, size);
    for (const Range part : parts) {
      Tensor place = cut(logits, 1, part);
      torch::mm_out(place, inputs, cut(head.weight, 0, part).t());
    }
    const auto [log_sums, at_targets] = score(logits, own(all_columns), head.group);
    Tensor own_losses = own(losses);
    torch::sub_out(own_losses, log_sums, at_targets);
    if (!hidden_gradient.defined()) continue;
    launch_like<kernels::CrossEntropyBackward>(logits, logits.size(0), Elements{logits},
                                               Elements{own(all_columns)}, Elements{log_sums},
                                               Elements{own(weights)}, stride, size);
    for (const Range part : parts) {
      own(hidden_gradient)
          .addmm_(cut(logits, 1, part), cut(head.weight, 0, part), /*beta=*/part.begin > 0 ? 1 : 0);
      if (weight_gradient.defined())
        add_product(cut(weight_gradient, 0, part), cut(logits, 1, part).t(), inputs);
    }
  }
  return (losses * counts).sum();
}

struct HeadLoss : torch::autograd::Function<HeadLoss> {
  /// Without a `result_gradient` it computes no gradient.
  static Tensor forward(Context* context, const Tensor& hidden, const Tensor& weight, const Tensor& targets,
                        const Vocabulary* head, std::optional<double> result_gradient) {
    if (!result_gradient) return loss_in_chunks(*head, hidden, targets, 0, {}, {});
    const Tensor hidden_gradient = torch::empty(hidden.sizes(), hidden.options());
    Tensor loss;
    const auto compute = [&](const Tensor& sum) {
      loss = loss_in_chunks(*head, hidden, targets, *result_gradient, hidden_gradient, sum);
    };
    Tensor weight_gradient;
    if (weight.requires_grad()) {
      weight_gradient = add_to_sum(weight, compute);
    } else {
      compute({});
    }
    context->save_for_backward({hidden_gradient, weight_gradient});
    return loss;
  }

  static Gradients backward(Context* context, const Gradients&) {
    const auto gradients = context->get_saved_variables();
    return {gradients[0], gradients[1], {}, {}, {}};
  }
};

}  // namespace

Tensor head_loss(const Vocabulary& head, const Tensor& hidden, const Tensor& targets,
                 double result_gradient) {
  return HeadLoss::apply(hidden.flatten(0, 1), head.weight, targets.flatten().contiguous(), &head,
                         torch::GradMode::is_enabled() ? std::optional(result_gradient) : std::nullopt);
}

}  // namespace deepscale::fused
