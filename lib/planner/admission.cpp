#include "lib/planner/admission.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/planner/sizes.h"
#include "lib/planner/units.h"
#include "lib/recovery/resize.h"
#include "lib/training/fit.h"

namespace deepscale::planner {
namespace {

constexpr int64_t kLongestDefaultSequence = 2048;  // as the trainer cuts data that is not packed

/// Whether the same degrees and micro-batch work, and fit, on at most `nodes` nodes.
bool can_shrink(JobSpec& job, int nodes, const ModelBlocks& model, Workload work, const Hardware& hardware) {
  job.layout = work.layout;
  job.train.micro_batch_size = work.micro_batch_size;
  const std::optional<int> size = largest_size(job, nodes);
  if (!size) return false;
  work.layout = layout_on(job, *size);
  return estimate(model, work, hardware).fits();
}

Choice choice_of(const Workload& work) {
  return {work.layout.tensor, work.layout.pipeline, work.layout.expert,  work.micro_batch_size,
          work.zero.stage,    work.recompute,       work.layout.context, work.layout.virtual_stages};
}

}  // namespace

bool awaits_choice(const JobSpec& job) { return flag_at(job.parallelism_json, "auto"); }

Workload workload_of(const JobSpec& job, const ModelConfig& model) {
  Workload work{static_cast<const TrainingOptions&>(job.train)};
  work.layout = awaits_choice(job) ? Layout{job.ranks()} : job.layout;
  work.sequence_length =
      job.train.data.sequence_length.value_or(std::min(model.context, kLongestDefaultSequence));
  work.slots_per_node = job.slots_per_node;
  work.memory_copy = job.train.memory_copy;
  return work;
}

Freedom freedom_of(const JobSpec& job) {
  const auto is_open = [&](const char* path) { return at_path(job.train_json, path).is_null(); };
  return {is_open("microBatchSize"), is_open("zero.stage"), is_open("recompute")};
}

Workload Choice::applied_to(Workload work) const {
  work.layout = degrees().on(work.layout.ranks());
  work.micro_batch_size = micro_batch_size;
  work.zero.stage = zero_stage;
  work.recompute = recompute;
  return work;
}

Choice choose(const JobSpec& job, const ModelBlocks& model, const Hardware& hardware, const Engine& engine) {
  if (job.work.config) {
    throw InputError(
        "spec.parallelism.auto: a DeepSpeed config ties the batch to the number of data-parallel ranks. Give "
        "the degrees, or the config's settings in spec.train");
  }
  Workload work = workload_of(job, model.config());
  work.engine = engine;
  const Freedom freedom = freedom_of(job);
  JobSpec shrunk = job;
  for (const int nodes : {job.min_nodes, job.nodes - 1}) {
    if (job.min_nodes == job.nodes) break;
    const auto shrinks = [&](const Workload& each) {
      return can_shrink(shrunk, nodes, model, each, hardware);
    };
    const std::vector<Estimate> found = search(model, work, hardware, freedom, shrinks);
    if (!found.empty()) return choice_of(found.front().work);
  }
  const std::vector<Estimate> found = search(model, work, hardware, freedom);
  if (!found.empty()) return choice_of(found.front().work);
  if (const auto least = leanest(model, work, hardware, freedom)) return choice_of(least->work);
  throw InputError(
      formatted("spec.parallelism.auto: no layout of {} suits this model and a globalBatchSize of {}. Change "
                "nodes, or use a multiple of {}",
                count_of(job.ranks(), "rank"), work.global_batch_size, job.ranks() * work.micro_batch_size));
}

JobSpec with_choice(JobSpec job, const Choice& choice) {
  job.parallelism_json = parallelism_of(choice.degrees());
  job.train_json["microBatchSize"] = choice.micro_batch_size;
  job.train_json["zero"]["stage"] = choice.zero_stage;
  job.train_json["recompute"] = choice.recompute;
  job.layout = parse_layout(job.parallelism_json, job.ranks());
  job.train = parse_train_spec(job.train_json, job.layout);
  return job;
}

std::string check_memory(const JobSpec& job, const ModelBlocks& model, const Hardware& hardware) {
  check_sizes(job, model, hardware);
  const Workload work = workload_of(job, model.config());
  const Estimate found = estimate(model, work, hardware);
  if (found.fits()) return "";
  const Memory& memory = found.memory;
  const std::string device =
      hardware.is_cpu ? "a rank's share of the node's memory" : "each " + hardware.device;
  const std::string advice = remedy(model, work, hardware);
  if (memory.most_states > found.capacity) {
    throw InputError(
        formatted("spec.train: weights, gradients and optimizer need {} on a rank, and {} has {}. {}",
                  gibibytes(memory.most_states), device, gibibytes(found.capacity), advice));
  }
  if (memory.offloaded > found.host_capacity) {
    throw InputError(formatted("spec.train.zero: what is offloaded needs {} on a node, which has {}. {}",
                               gibibytes(memory.offloaded), gibibytes(found.host_capacity), advice));
  }
  if (found.fits_device()) {
    return formatted(
        "may run out of host memory: with a checkpoint's copy a node needs about {} of its {}. {}",
        gibibytes(found.host_need()), gibibytes(found.host_capacity), advice);
  }
  return formatted(
      "may run out of memory: with activations for {} tokens a sequence, a rank needs about {}, and {} "
      "has {}, of which {} is usable. {}",
      work.sequence_length, gibibytes(memory.total()), device, gibibytes(found.capacity),
      gibibytes(found.usable), advice);
}

int fewest_nodes(const JobSpec& job, const ModelBlocks& model, const Hardware& hardware) {
  Workload work = workload_of(job, model.config());
  int fewest = job.nodes;
  while (const std::optional<int> size = largest_size(job, fewest - 1)) {
    work.layout = layout_on(job, *size);
    const Estimate found = estimate(model, work, hardware);
    if (found.memory.most_states > found.capacity || found.memory.offloaded > found.host_capacity)
      return fewest;
    fewest = *size;
  }
  return job.min_nodes;
}

std::optional<double> derived_pipeline_weight(const JobSpec& job, const ModelBlocks& model) {
  Workload work = workload_of(job, model.config());
  if (job.gpus_per_node == 0) work.precision = work.precision.value_or(Precision::kFp32);
  const std::optional<double> weight = pipeline_weight(model, work);
  return weight ? std::optional(std::stod(formatted("{:.3g}", *weight))) : std::nullopt;
}

}  // namespace deepscale::planner
