#include "core/layout/footprint.h"

#include <algorithm>

#include "core/layout/pipeline.h"
#include "core/model/shapes.h"

namespace deepscale {
namespace {

/// Adds `held` elements of which `copies` ranks hold the same.
void add_parameter(Footprint& footprint, int64_t held, int64_t copies, const TrainingOptions& options) {
  const ZeroSpec& zero = options.zero;
  const bool is_fp32 = options.precision == Precision::kFp32;
  const auto from_stage = [&](int stage) {
    return zero.stage >= stage ? (held + copies - 1) / copies : held;
  };
  const bool has_master_copy = !is_fp32 || zero.offload_optimizer != zero.offload_parameters;
  const int64_t weights = from_stage(3) * (is_fp32 ? 4 : 2);
  const int64_t gradients = from_stage(2) * 4;
  const int64_t optimizer = from_stage(1) * (has_master_copy ? 12 : 8);
  footprint.weights += weights;
  footprint.gradients += gradients;
  footprint.optimizer += optimizer;
  if (zero.offload_optimizer) footprint.on_host += optimizer + (zero.stage >= 2 ? gradients : 0);
  if (zero.offload_parameters) footprint.on_host += weights;
}

}  // namespace

Footprint state_footprint(const ModelConfig& model, const TrainingOptions& options) {
  const Layout& layout = options.layout;
  std::vector<Footprint> stages(layout.pipeline);
  int stage = 0;
  // The first rank of a tensor group and of an expert group holds as much as any.
  for (const ParameterShape& parameter : parameter_shapes(model)) {
    while (stage + 1 < layout.pipeline &&
           parameter.layer >= share_of(model.layers, layout.pipeline, stage).end)
      ++stage;
    if (parameter.expert >= 0 && parameter.expert >= model.mixture.experts / layout.expert) continue;
    const int64_t held = element_count(tensor_shard(parameter, layout.tensor, 0).size) * parameter.cut.parts;
    const int64_t copies = parameter.expert >= 0         ? layout.data / layout.expert
                           : parameter.cut.dimension < 0 ? layout.data * layout.tensor
                                                         : layout.data;
    add_parameter(stages[stage], held, copies, options);
    if (model.tied_embeddings && layout.pipeline > 1 && parameter.name == model.names.embedding + ".weight") {
      add_parameter(stages.back(), held, copies, options);
    }
  }
  return std::ranges::max(stages, {}, &Footprint::total);
}

SizeInfo size_info(const ModelConfig& model, const TrainingOptions& options) {
  return {parameter_count(model), options.layout.ranks(), state_footprint(model, options),
          state_footprint(model, {.precision = options.precision}),
          pipeline_efficiency(options.layout.pipeline, std::max<int64_t>(1, options.micro_batches()))};
}

}  // namespace deepscale
