#include "operator/resources/plan_status.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/training/fit.h"

namespace deepscale::op {

PlanStatus parse_plan_status(const Json& plan) {
  PlanStatus result{.basis = text_at(plan, "basis"),
                    .hardware = text_at(plan, "hardware"),
                    .memory_bytes = text_at(plan, "memoryBytes"),
                    .min_nodes = static_cast<int>(integer_at(plan, "minNodes")),
                    .pipeline_weight = text_at(plan, "pipelineWeight"),
                    .flops_per_token = text_at(plan, "flopsPerToken"),
                    .peak_flops_per_node = text_at(plan, "peakFlopsPerNode"),
                    .warning = text_at(plan, "warning"),
                    .refusal = text_at(plan, "refusal"),
                    .model = text_at(plan, "model"),
                    .sequence_length = integer_at(plan, "sequenceLength")};
  if (const Json& choice = at_path(plan, "choice"); choice.is_object()) {
    const auto number = [&](const char* key) { return static_cast<int>(integer_at(choice, key)); };
    result.choice = {number("tensor"),
                     number("pipeline"),
                     number("expert"),
                     number("microBatchSize"),
                     number("zeroStage"),
                     flag_at(choice, "recompute"),
                     std::max(1, number("context")),
                     std::max(1, number("virtualStages"))};
  }
  return result;
}

Json to_json(const planner::Choice& choice) {
  Json json = parallelism_of(choice.degrees());
  json.update({{"microBatchSize", choice.micro_batch_size},
               {"zeroStage", choice.zero_stage},
               {"recompute", choice.recompute}});
  return json;
}

Json to_json(const PlanStatus& plan) {
  Json json = {{"basis", plan.basis},
               {"hardware", plan.hardware},
               {"memoryBytes", plan.memory_bytes},
               {"pipelineWeight", plan.pipeline_weight},
               {"flopsPerToken", plan.flops_per_token},
               {"peakFlopsPerNode", plan.peak_flops_per_node},
               {"warning", plan.warning},
               {"refusal", plan.refusal},
               {"model", plan.model}};
  if (plan.choice) json["choice"] = to_json(*plan.choice);
  if (plan.min_nodes > 0) json["minNodes"] = plan.min_nodes;
  if (plan.sequence_length > 0) json["sequenceLength"] = plan.sequence_length;
  return json;
}

std::string plan_basis(const JobSpec& spec) {
  return short_hash(to_text({spec.nodes, spec.min_nodes, spec.slots_per_node, spec.pod_template}), 10);
}

JobSpec with_plan(JobSpec spec, const PlanStatus& plan) {
  if (!plan.refusal.empty()) throw InputError(plan.refusal);
  if (plan.choice) spec = planner::with_choice(std::move(spec), *plan.choice);
  spec.min_nodes = std::clamp(plan.min_nodes, spec.min_nodes, spec.nodes);
  const double weight = std::strtod(plan.pipeline_weight.c_str(), nullptr);
  if (weight > 0 && !spec.placement.is_weight_given) spec.placement.pipeline_weight = weight;
  return spec;
}

}  // namespace deepscale::op
