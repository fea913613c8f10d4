#include "lib/model/lora.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/model/config.h"

namespace deepscale {
namespace {

bool names_layer(const std::string& target, const std::string& layer) {
  return layer == target || layer.ends_with("." + target);
}

bool is_target(const ParameterShape& weight, const LoraSpec& lora) {
  if (weight.linear == ParameterShape::Layer::kNone) return false;
  const std::string layer = linear_name(weight);
  return lora.targets.empty() ||
         std::ranges::any_of(lora.targets, [&](const auto& target) { return names_layer(target, layer); });
}

}  // namespace

Json lora_json(const LoraSpec& lora) {
  return {{"rank", lora.rank},
          {"alpha", lora.alpha.value_or(2.0 * lora.rank)},
          {"dropout", lora.dropout},
          {"targets", std::set(lora.targets.begin(), lora.targets.end())},
          {"trainsEmbeddings", lora.trains_embeddings}};
}

LoraSpec lora_in(const Json& stored) {
  LoraSpec lora{integer_at(stored, "rank"), number_at(stored, "alpha"), number_at(stored, "dropout")};
  for (const Json& target : at_path(stored, "targets")) lora.targets.push_back(text_at(target, ""));
  lora.trains_embeddings = flag_at(stored, "trainsEmbeddings");
  return lora;
}

std::string linear_name(const ParameterShape& weight) {
  return weight.name.substr(0, weight.name.rfind('.'));
}

std::vector<ParameterShape> adapters_of(const ParameterShape& weight, const LoraSpec& lora) {
  if (!is_target(weight, lora)) return {};
  const int of_inputs = weight.linear == ParameterShape::Layer::kTransposed ? 0 : 1;
  const int64_t inputs = weight.shape[of_inputs];
  ParameterShape a{
      linear_name(weight) + std::string(kLoraA), {lora.rank, inputs}, {}, weight.layer, weight.expert};
  ParameterShape b{linear_name(weight) + std::string(kLoraB),
                   {weight.shape[1 - of_inputs], lora.rank},
                   {},
                   weight.layer,
                   weight.expert};
  a.is_uniform = true;
  a.deviation = 1 / std::sqrt(3.0 * inputs);  // as torch.nn.Linear begins
  if (weight.cut.dimension >= 0) {
    const bool is_by_inputs = weight.cut.dimension == of_inputs;
    Cut& cut = is_by_inputs ? a.cut : b.cut;
    cut = weight.cut;
    cut.dimension = is_by_inputs ? 1 : 0;
  }
  return {a, b};
}

std::vector<ParameterShape> with_adapters(std::vector<ParameterShape> parameters, const ModelConfig& config,
                                          const LoraSpec& lora) {
  std::vector<ParameterShape> all;
  for (ParameterShape& parameter : parameters) {
    std::ranges::move(adapters_of(parameter, lora), std::back_inserter(all));
    const std::string layer = linear_name(parameter);
    parameter.is_frozen =
        !lora.trains_embeddings || (layer != config.names.embedding && layer != config.names.head);
    all.push_back(std::move(parameter));
  }
  return all;
}

std::vector<std::string> checked_targets(const ModelConfig& config, const LoraSpec& lora) {
  std::set<std::string> endings;
  std::set<std::string> unmatched(lora.targets.begin(), lora.targets.end());
  std::set<bool> of_experts;
  for (const ParameterShape& weight : parameter_shapes(config)) {
    if (weight.linear == ParameterShape::Layer::kNone) continue;
    const std::string layer = linear_name(weight);
    endings.insert(layer.substr(layer.rfind('.') + 1));
    std::erase_if(unmatched, [&](const std::string& target) { return names_layer(target, layer); });
    if (weight.expert >= 0) of_experts.insert(is_target(weight, lora));
  }
  std::vector<std::string> all(endings.begin(), endings.end());
  if (!unmatched.empty()) {
    throw InputError(
        formatted("spec.train.lora.targets: {} is no layer that takes an adapter. This model has {}. "
                  "Without targets, all of those are adapted",
                  shorten(*unmatched.begin(), 80), join(all, ", ")));
  }
  if (of_experts.size() > 1) {
    const TensorNames& names = config.names;
    throw InputError(
        formatted("spec.train.lora.targets: PEFT loads adapters for all of the experts' matrices or for "
                  "none. Name {}, {} and {} together, or leave them out",
                  names.expert_gate, names.expert_up, names.expert_down));
  }
  return lora.targets.empty() ? all : lora.targets;
}

}  // namespace deepscale
