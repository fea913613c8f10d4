#include "deepscale/model/layers.h"
#include "deepscale/parallel/collectives.h"
#include "deepscale/parallel/expert.h"

namespace deepscale {
namespace {

/// Each token's experts and their weights, from probabilities [batch, positions, experts].
std::pair<torch::Tensor, torch::Tensor> choose(torch::Tensor probabilities, const MixtureConfig& config) {
  if (config.groups > 1) {
    const torch::Tensor by_group = probabilities.unflatten(-1, {config.groups, -1});
    const torch::Tensor best = by_group.detach().amax(-1);
    const torch::Tensor allowed =
        torch::zeros_like(best).scatter(-1, std::get<1>(best.topk(config.groups_per_token)), 1);
    probabilities = (by_group * allowed.unsqueeze(-1)).flatten(-2);
  }
  const auto [weights, choices] = probabilities.topk(config.per_token);
  return {choices, config.normalize ? weights / weights.sum(-1, true) : weights * config.output_scale};
}

/// Summed over the sequences, each taken by itself so that no split of the batch changes it.
torch::Tensor imbalance(const torch::Tensor& probabilities, const torch::Tensor& choices) {
  const torch::Tensor chosen = torch::zeros_like(probabilities).scatter(-1, choices, 1);
  return (chosen.mean(1) * probabilities.mean(1)).sum() * probabilities.size(-1);
}

}  // namespace

Layer make_mixture(const Parts& parts, int64_t layer) {
  const MixtureConfig config = parts.config.mixture;
  const TensorNames& names = parts.config.names;
  const std::string prefix = layer_name(parts.config, layer);
  const auto mlp = [&](const std::string& name) {
    return make_mlp(parts, prefix + name, names.expert_gate, names.expert_up, names.expert_down);
  };
  const torch::Tensor router = parts.sharding.parameter(prefix + names.mixture + ".gate.weight");
  const Group& tensor_group = parts.tensor_group();
  const Group expert_group = parts.sharding.mesh().experts;
  std::vector<Expert> experts;
  const Range own = share_of(config.experts, expert_group.size(), expert_group.rank());
  for (int64_t expert = own.begin; expert < own.end; ++expert) {
    experts.emplace_back(std::bind_front(&Mlp::term, mlp(expert_name(parts.config, expert))));
  }
  const auto shared =
      config.shared_intermediate > 0 ? std::optional(mlp(names.mixture + ".shared_experts.")) : std::nullopt;
  const double loss_weight = config.loss_coefficient / (parts.config.layers - config.dense_layers);

  return [=](const torch::Tensor& input, Pass& pass) {
    const torch::Tensor hidden = gather_positions(input, tensor_group, pass.length);
    const torch::Tensor probabilities =
        torch::linear(hidden.to(torch::kFloat), router.to(torch::kFloat)).softmax(-1);
    const auto [choices, weights] = choose(probabilities, config);
    if (loss_weight > 0 && pass.is_training)
      pass.extra_loss = loss_weight * imbalance(probabilities, choices);
    const torch::Tensor results =
        apply_experts(hidden.flatten(0, 1), choices.flatten(0, 1), experts, expert_group);
    const torch::Tensor term =
        (results * weights.flatten(0, 1).unsqueeze(-1).to(results.dtype())).sum(1).view_as(hidden);
    return shared ? shared->down.finish(term + shared->term(hidden))
                  : sum_and_scatter_positions(term, tensor_group);
  };
}

}  // namespace deepscale
