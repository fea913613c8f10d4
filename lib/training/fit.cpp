#include "lib/training/fit.h"

#include <cmath>

#include "lib/base/error.h"
#include "lib/base/format.h"

namespace deepscale {

std::vector<int> divisors(int number) {
  std::vector<int> all;
  for (int low = 1; low <= number / low; ++low) {
    if (number % low == 0) all.insert(all.end(), {low, number / low});
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

std::vector<Layout> layouts_of(int ranks) {
  std::vector<Layout> all;
  for (const int tensor : divisors(ranks)) {
    for (const int pipeline : divisors(ranks / tensor)) {
      const int data = ranks / tensor / pipeline;
      for (const int expert : divisors(data)) all.push_back({data, tensor, pipeline, expert});
    }
  }
  return all;
}

std::string layout_objection(const ModelConfig& model, const Layout& layout) {
  const MixtureConfig& mixture = model.mixture;
  const int64_t heads = model.attention.key_value_heads;
  const int64_t narrowest = std::min({model.vocabulary, model.intermediate,
                                      mixture.experts > 0 ? mixture.intermediate : model.intermediate});
  if (heads % layout.tensor != 0) {
    return formatted("tensor: {} does not divide the model's {} {}", layout.tensor, heads,
                     heads == model.attention.heads ? "heads" : "key-value heads");
  }
  if (layout.tensor > narrowest) {
    return formatted("tensor: {} is more than the {} rows of the model's smallest split matrix",
                     layout.tensor, narrowest);
  }
  if (layout.pipeline > model.layers) {
    return formatted("pipeline: {} is more than the model's {} layers", layout.pipeline, model.layers);
  }
  if (layout.expert > 1 && model.mixture_layers() == 0) return "expert: the model has no experts";
  if (mixture.experts % layout.expert != 0) {
    return formatted("expert: {} does not divide the model's {} experts", layout.expert, mixture.experts);
  }
  return "";
}

std::string suggest_layout(int ranks, const Layout& wanted, const std::function<bool(const Layout&)>& works) {
  const auto apart = [](int a, int b) { return std::abs(std::log(static_cast<double>(a) / b)); };
  std::optional<Layout> best;
  double least = INFINITY;
  for (const Layout& layout : layouts_of(ranks)) {
    const double distance = apart(layout.tensor, wanted.tensor) + apart(layout.pipeline, wanted.pipeline) +
                            apart(layout.expert, wanted.expert);
    if (distance >= least || !works(layout)) continue;
    best = layout;
    least = distance;
  }
  if (!best)
    return "No layout of that many ranks suits this model and batch; change nodes or globalBatchSize";
  return formatted("The nearest that works is {{tensor: {}, pipeline: {}, expert: {}}}", best->tensor,
                   best->pipeline, best->expert);
}

void check_layout(const ModelConfig& model, const TrainingOptions& options) {
  if (options.lora) checked_targets(model, *options.lora);
  const std::string problem = layout_objection(model, options.layout);
  if (problem.empty()) return;
  const auto works = [&](const Layout& layout) {
    return layout_objection(model, layout).empty() &&
           options.global_batch_size % (options.micro_batch_size * layout.data) == 0;
  };
  throw InputError(formatted("spec.parallelism.{}. {}", problem,
                             suggest_layout(options.layout.ranks(), options.layout, works)));
}

}  // namespace deepscale
