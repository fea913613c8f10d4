#include "lib/training/footprint.h"

#include <algorithm>

#include "lib/training/blocks.h"
#include "lib/training/pipeline.h"

namespace deepscale {

Footprint state_footprint(const ModelConfig& model, const TrainingOptions& options) {
  const ModelBlocks blocks(model);
  const Holdings holdings = blocks.trained(options);
  const Holdings frozen = blocks.frozen(options);
  Footprint fullest;
  for (const StageBlocks& stage : blocks.stages(options.layout.pipeline, options.layout.virtual_stages)) {
    const Footprint footprint =
        footprint_of(holdings.on(stage), frozen.on(stage), holdings.expert_copies, options);
    if (footprint.total() > fullest.total()) fullest = footprint;
  }
  return fullest;
}

SizeInfo size_info(const ModelConfig& model, const TrainingOptions& options) {
  return {parameter_count(model), options.layout.ranks(), state_footprint(model, options),
          state_footprint(model, {.precision = options.precision, .lora = options.lora}),
          pipeline_efficiency(options.layout, std::max<int64_t>(1, options.micro_batches()))};
}

}  // namespace deepscale
