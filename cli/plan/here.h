#pragma once

// What this machine can tell the planner.

#include "lib/job/spec.h"
#include "lib/model/config.h"
#include "lib/planner/hardware.h"

namespace deepscale::cli {

/// The first GPU, or else the CPU and the memory, as the trainer would choose. `nodes` nodes share it.
planner::Hardware local_hardware(int nodes);

/// The job with what its data says, if that is here: the sequence length, and the steps of its epochs
/// unless the data has yet to be tokenized.
JobSpec with_facts_of_data(JobSpec job, const ModelConfig& model);

/// The job with the layout that `parallelism: {auto: true}` stands for on this machine, which it prints.
JobSpec settled_here(const JobSpec& job);

/// Throws InputError for a settled job whose batch is far beyond this machine. What else is wrong with it
/// is left to the trainer.
void check_here(const JobSpec& job);

}  // namespace deepscale::cli
