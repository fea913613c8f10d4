#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/planner/estimate.h"

namespace deepscale::planner {

/// What a search may change beside the degrees of parallelism. None of it changes what is learnt.
struct Freedom {
  bool micro_batch = true;
  bool zero_stage = true;
  bool recompute = true;
};

/// For every valid layout of the workload's ranks, its fastest settings that fit; the fastest layout first.
/// `accepts`, if given, can rule out more.
std::vector<Estimate> search(const ModelBlocks& model, const Workload& work, const Hardware& hardware,
                             const Freedom& freedom = {},
                             const std::function<bool(const Workload&)>& accepts = {});

/// The layout and settings that need the least of a device, fitting or not. Nothing if no layout is valid.
std::optional<Estimate> leanest(const ModelBlocks& model, const Workload& work, const Hardware& hardware,
                                const Freedom& freedom = {});

/// For a job on GPUs that names none: the smallest micro-batch that is about as fast as any that fits with
/// room to spare, or else 1.
int64_t default_micro_batch(const ModelBlocks& model, const Workload& work, const Hardware& hardware);

/// The job's fields that select it: "parallelism: {tensor: 8, pipeline: 2}, microBatchSize: 1, zero.stage:
/// 1".
std::string settings_text(const TrainingOptions& options);

/// A sentence for a workload that does not fit: a layout that does, or else the nodes on which one does.
std::string remedy(const ModelBlocks& model, const Workload& work, const Hardware& hardware);

}  // namespace deepscale::planner
