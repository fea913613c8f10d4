#pragma once

// The planner's part in starting a `train` job.

#include "lib/job/spec.h"
#include "lib/planner/search.h"

namespace deepscale::planner {

/// Whether the job says `parallelism: {auto: true}`. Its layout is one rank until a choice is applied.
bool awaits_choice(const JobSpec& job);

/// Without a sequence length, it takes the one that the trainer would for data that is not packed.
Workload workload_of(const JobSpec& job, const ModelConfig& model);

/// What the job's `train` leaves out.
Freedom freedom_of(const JobSpec& job);

/// What `auto` stands for. Data parallelism takes the ranks that remain, so it holds at other sizes too.
struct Choice {
  int tensor = 1;
  int pipeline = 1;
  int expert = 1;
  int64_t micro_batch_size = 1;
  int zero_stage = 0;
  bool recompute = false;
  int context = 1;
  int virtual_stages = 1;

  /// Without data parallelism.
  Layout degrees() const { return {1, tensor, pipeline, expert, context, virtual_stages}; }
  Workload applied_to(Workload work) const;
  bool operator==(const Choice&) const = default;
};

/// The fastest that fits. If the job may shrink, it prefers one that also works on `minNodes`, and then one
/// that works on any fewer nodes. Where none fits, the leanest. Throws InputError if no layout suits the
/// model and the batch.
Choice choose(const JobSpec& job, const ModelBlocks& model, const Hardware& hardware,
              const Engine& engine = engine_named("deepscale"));

/// The job as if its author had written the choice. Throws InputError if that does not suit its size.
JobSpec with_choice(JobSpec job, const Choice& choice);

/// Throws an InputError, which names a layout that fits, if the model states alone exceed the memory. Returns
/// a warning if only the estimate of the rest does, and else "".
std::string check_memory(const JobSpec& job, const ModelBlocks& model, const Hardware& hardware);

/// The job's `minNodes`, or more if on fewer nodes the model states would exceed the memory.
int fewest_nodes(const JobSpec& job, const ModelBlocks& model, const Hardware& hardware);

/// The job's W for placement, to three digits. Nothing where it does not matter.
std::optional<double> derived_pipeline_weight(const JobSpec& job, const ModelBlocks& model);

}  // namespace deepscale::planner
