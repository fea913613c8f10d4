#pragma once

// The pipeline's schedule: 1F1B, interleaved where each stage has several chunks of layers.

#include <cstdint>
#include <vector>

#include "lib/training/grid.h"

namespace deepscale {

struct PipelineTask {
  bool is_forward;
  int64_t micro_batch;
  int chunk;  ///< Among the stage's own.

  bool operator==(const PipelineTask&) const = default;
};

/// The order of a stage's work in one step, for any number of micro-batches. Between two stages, tensors are
/// received in the order in which they are sent.
std::vector<PipelineTask> pipeline_schedule(const Layout& layout, int stage, int64_t micro_batches);

/// Whether the stage may ask for the task's input before it runs the task before that. CUDA waits for a whole
/// device now and then, as to load a kernel, and so for that input too. So this is false wherever all stages
/// doing that could deadlock.
bool may_receive_ahead(const Layout& layout, int stage, int64_t micro_batches, const PipelineTask& task);

/// The most forward passes, each through one chunk, whose activations a stage holds at once.
int64_t passes_under_way(const Layout& layout, int stage, int64_t micro_batches);

/// A stage that has sent so many tensors on one link may wait for the first to arrive, without a deadlock.
constexpr int sends_under_way(const Layout& layout) {
  return layout.virtual_stages > 1 ? 2 * layout.pipeline : layout.pipeline;
}

/// The share of a step in which a stage has work, if all chunks take equally long.
double pipeline_efficiency(const Layout& layout, int64_t micro_batches);

}  // namespace deepscale
