#include "lib/training/fit.h"

#include <cmath>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/training/context.h"

namespace deepscale {
namespace {

bool is_written(const Layout& layout, int Layout::* degree) {
  return layout.*degree > 1 || (degree != &Layout::context && degree != &Layout::virtual_stages);
}

}  // namespace

std::vector<int> divisors(int number) {
  std::vector<int> all;
  for (int low = 1; low <= number / low; ++low) {
    if (number % low == 0) all.insert(all.end(), {low, number / low});
  }
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

Json parallelism_of(const Layout& layout) {
  Json fields;
  for (const auto& [name, degree] : kDegrees) {
    if (is_written(layout, degree)) fields[name] = layout.*degree;
  }
  return fields;
}

std::string parallelism_text(const Layout& layout) {
  std::vector<std::string> fields;
  for (const auto& [name, degree] : kDegrees) {
    if (is_written(layout, degree)) fields.push_back(formatted("{}: {}", name, layout.*degree));
  }
  return "{" + join(fields, ", ") + "}";
}

std::vector<Layout> layouts_of(int ranks, const std::vector<int>& contexts) {
  std::vector<Layout> all;
  for (const int context : contexts) {
    if (ranks % context != 0) continue;
    for (const int tensor : divisors(ranks / context)) {
      for (const int pipeline : divisors(ranks / context / tensor)) {
        const int replicas = ranks / tensor / pipeline;
        for (const int expert : divisors(replicas))
          all.push_back({replicas / context, tensor, pipeline, expert, context});
      }
    }
  }
  return all;
}

std::string layout_objection(const ModelConfig& model, const Layout& layout,
                             std::optional<int64_t> sequence_length) {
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
  if (int64_t{layout.pipeline} * layout.virtual_stages > model.layers) {
    return formatted("virtualStages: {} on each of {} stages are more than the model's {} layers",
                     layout.virtual_stages, layout.pipeline, model.layers);
  }
  if (sequence_length && *sequence_length < shortest_sequence(layout.context)) {
    return formatted("context: {} needs sequences of {} tokens or more, and these have {}", layout.context,
                     shortest_sequence(layout.context), *sequence_length);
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
  constexpr int kMostVirtualStagesTried = 64;
  for (Layout layout : layouts_of(ranks, wanted.context > 1 ? divisors(ranks) : std::vector{1})) {
    const int most = layout.pipeline > 1 ? std::min(wanted.virtual_stages, kMostVirtualStagesTried) : 1;
    for (layout.virtual_stages = most; layout.virtual_stages >= 1; --layout.virtual_stages) {
      double distance = 0;
      for (const auto& [name, degree] : kDegrees) distance += apart(layout.*degree, wanted.*degree);
      // Of two that are as near, the one that moves no rank.
      distance -= 1e-6 * apart(layout.virtual_stages, wanted.virtual_stages);
      if (distance >= least || !works(layout)) continue;
      best = layout;
      least = distance;
    }
  }
  if (!best)
    return "No layout of that many ranks suits this model and batch; change nodes or globalBatchSize";
  return "The nearest that works is " + parallelism_text(*best);
}

void check_layout(const ModelConfig& model, const TrainingOptions& options,
                  std::optional<int64_t> sequence_length) {
  if (options.lora) checked_targets(model, *options.lora);
  const std::string problem = layout_objection(model, options.layout, sequence_length);
  if (problem.empty()) return;
  const auto works = [&](const Layout& layout) {
    return layout_objection(model, layout, sequence_length).empty() &&
           options.global_batch_size % (options.micro_batch_size * layout.data) == 0;
  };
  throw InputError(formatted("spec.parallelism.{}. {}", problem,
                             suggest_layout(options.layout.ranks(), options.layout, works)));
}

}  // namespace deepscale
