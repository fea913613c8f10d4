#include "trainer-image/runtime/comm/collectives.h"
#include "trainer-image/runtime/models/layers.h"
#include "trainer-image/runtime/parallel/expert.h"

namespace deepscale {
namespace {

/// From [..., k] to [..., k, count]. A product with this selects, where the backward pass of a gather would
/// scatter: with atomics, or else with a wait for the host.
torch::Tensor as_flags(const torch::Tensor& choices, int64_t count) {
  return choices.unsqueeze(-1) == torch::arange(count, choices.options());
}

/// Each token's experts, from probabilities [batch, sequence, experts].
torch::Tensor choose(torch::Tensor probabilities, const MixtureConfig& config) {
  if (config.groups > 1) {
    const torch::Tensor by_group = probabilities.unflatten(-1, {config.groups, -1});
    const torch::Tensor best = std::get<1>(by_group.amax(-1).topk(config.groups_per_token));
    probabilities = (by_group * as_flags(best, config.groups).any(-2).unsqueeze(-1)).flatten(-2);
  }
  return std::get<1>(probabilities.topk(config.per_token));
}

torch::Tensor weights_of(const torch::Tensor& flags, const torch::Tensor& probabilities,
                         const MixtureConfig& config) {
  const torch::Tensor weights = (probabilities.unsqueeze(-2) * flags).sum(-1);
  return config.normalize ? weights / weights.sum(-1, true) : weights * config.output_scale;
}

/// Summed over the sequences, each taken by itself so that no split of the batch changes it. Each rank of a
/// `context` group gets the term of its own positions, among all `length`.
torch::Tensor imbalance(const torch::Tensor& flags, const torch::Tensor& probabilities, const Group& context,
                        int64_t length) {
  const torch::Tensor choices = flags.any(-2).sum(1, false, torch::kFloat);
  context.all_reduce(choices).wait();
  return (choices / length * (probabilities.sum(1) / length)).sum() * probabilities.size(-1);
}

OwnExperts make_own_experts(const Parts& parts, const std::string& prefix) {
  const TensorNames& names = parts.config.names;
  const Group& group = parts.sharding.mesh().experts;
  const Range own = share_of(parts.config.mixture.experts, group.size(), group.rank());
  std::vector<std::string> inner;
  std::vector<std::string> down;
  for (int64_t expert = own.begin; expert < own.end; ++expert) {
    const auto weight = [&](const std::string& name) {
      return prefix + expert_name(parts.config, expert) + name + ".weight";
    };
    if (!names.expert_gate.empty()) inner.push_back(weight(names.expert_gate));
    inner.push_back(weight(names.expert_up));
    down.push_back(weight(names.expert_down));
  }
  ExpertWeights weights{parts.sharding.stacked(inner), parts.sharding.stacked(down), parts.config.activation};
  for (const std::string& name : {names.expert_gate, names.expert_up, names.expert_down}) {
    std::vector<std::string> layers;
    for (int64_t expert = own.begin; expert < own.end; ++expert)
      layers.push_back(prefix + expert_name(parts.config, expert) + name);
    if (const auto adapter = parts.sharding.adapter(layers)) weights.adapters.push_back(*adapter);
  }
  return [weights, compute = parts.operations().experts](
             const torch::Tensor& rows, const torch::Tensor& ends) { return compute(rows, ends, weights); };
}

}  // namespace

Layer make_mixture(const Parts& parts, int64_t layer) {
  const MixtureConfig config = parts.config.mixture;
  const TensorNames& names = parts.config.names;
  const std::string prefix = layer_name(parts.config, layer);
  const torch::Tensor router = parts.sharding.parameter(prefix + names.mixture + ".gate.weight");
  const Group& tensor_group = parts.tensor_group();
  const Group expert_group = parts.sharding.mesh().experts;
  const Group context = parts.sharding.mesh().context;
  const OwnExperts experts = make_own_experts(parts, prefix);
  std::optional<Mlp> shared;
  if (config.shared_intermediate > 0) {
    shared = make_mlp(parts, prefix + names.mixture + ".shared_experts.", names.expert_gate, names.expert_up,
                      names.expert_down);
  }
  const double loss_weight = config.loss_coefficient / parts.config.mixture_layers();

  return [=](const torch::Tensor& input, Pass& pass) {
    const torch::Tensor hidden = all_gather_sequence(input, tensor_group, pass.length);
    const torch::Tensor probabilities =
        torch::linear(hidden.to(torch::kFloat), router.to(torch::kFloat)).softmax(-1);
    const torch::Tensor choices = choose(probabilities.detach(), config);
    const torch::Tensor flags = as_flags(choices, config.experts);
    const torch::Tensor weights = weights_of(flags, probabilities, config);
    if (loss_weight > 0 && pass.is_training)
      pass.extra_loss = loss_weight * imbalance(flags, probabilities, context, pass.whole_length());
    const torch::Tensor results =
        apply_experts(hidden.flatten(0, 1), choices.flatten(0, 1), config.experts, experts, expert_group);
    const torch::Tensor term =
        (results * weights.flatten(0, 1).unsqueeze(-1).to(results.dtype())).sum(1).view_as(hidden);
    return shared ? (*shared)(hidden, pass, term) : reduce_scatter_sequence(term, tensor_group);
  };
}

}  // namespace deepscale
