#include "lib/planner/engine.h"

#include <array>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::planner {
namespace {

constexpr std::array kEngines = {
    Engine{.name = "deepscale",
           .bucket_elements = 1 << 23,
           .has_fused_operations = true,
           .saves_behind = true,
           .hides_context_traffic = false,
           .is_searched_in_all_degrees = true},
    Engine{.name = "megatron",
           .bucket_elements = 4e7,
           .gathers_inputs_again = true,
           .gated_mlp_tensors = 3,
           .loss_bytes = 4,
           .highest_zero_stage = 1,
           .highest_zero_stage_in_pipeline = 1},
    Engine{.name = "deepspeed",
           .has_half_gradients = true,
           .copies_fp32_weights = true,
           .bucket_elements = 5e8,
           .has_standing_bucket = true,
           .splits_sequence = false,
           .fuses_norm = false,
           .overlaps_sharded_reduction = false,
           .highest_zero_stage_in_pipeline = 1},
    Engine{.name = "nanotron",
           .extra_gradient_bytes = 2,
           .bucket_elements = 4e7,
           .gathers_inputs_again = true,
           .loss_bytes = 8,
           .allocator_overhead = 0.2,
           .balances_head = true,
           .overlaps_sharded_reduction = false,
           .pipeline_stall = 2.7e-3,
           .micro_batch_stall = {1.5, 7.8},
           .replica_stall = {0.028, 8},
           .highest_zero_stage = 1,
           .highest_zero_stage_in_pipeline = 1},
};

}  // namespace

Engine engine_named(std::string_view name) {
  for (const Engine& engine : kEngines) {
    if (engine.name == name) return engine;
  }
  const std::vector<std::string_view> names = engine_names();
  throw InputError(formatted("there is no engine {}. Use one of {}", shorten(name, 60),
                             join({names.begin(), names.end()}, ", ")));
}

std::vector<std::string_view> engine_names() {
  std::vector<std::string_view> names;
  names.reserve(kEngines.size());
  for (const Engine& engine : kEngines) names.push_back(engine.name);
  return names;
}

}  // namespace deepscale::planner
