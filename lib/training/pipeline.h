#pragma once

#include <cstdint>
#include <vector>

namespace deepscale {

struct PipelineTask {
  bool is_forward;
  int64_t micro_batch;

  bool operator==(const PipelineTask&) const = default;
};

/// The order of a stage's work in one step: 1F1B, so it never holds more micro-batches than stages remain.
std::vector<PipelineTask> one_forward_one_backward(int stages, int stage, int64_t micro_batches);

/// The share of a step in which a stage has work, if all stages take equally long.
double pipeline_efficiency(int stages, int64_t micro_batches);

}  // namespace deepscale
