#include "lib/planner/estimate.h"

#include <algorithm>

#include "lib/training/pipeline.h"

namespace deepscale::planner {
namespace {

// The rest goes to CUDA's context, NCCL's buffers and fragments; on a CPU host, to the programs themselves.
constexpr double kUsableShare = 0.9;

void add_memory_copy(const ModelBlocks& model, Estimate& estimate) {
  const Workload& work = estimate.work;
  if (work.memory_copy == MemoryCopy::kNever || !work.engine.saves_behind) return;
  const double copies = memory_copy_bytes(checkpoint_bytes(model, work) / work.nodes(), work.nodes());
  if (work.memory_copy == MemoryCopy::kAuto &&
      estimate.host_need() + copies > estimate.host_capacity * kUsableShare)
    return;
  estimate.memory.copies = copies;
  estimate.memory.host += copies;
}

}  // namespace

bool Estimate::fits_host() const { return host_need() <= host_capacity * kUsableShare; }

double Estimate::pipeline_bubble() const {
  return 1 - pipeline_efficiency(work.layout, static_cast<int64_t>(work.accumulation()));
}

Timing::Part Estimate::limit() const { return std::ranges::max(timing.parts(), {}, &Timing::Part::seconds); }

Timing::Part Estimate::largest_overhead() const {
  Timing overhead = timing;
  overhead.compute = 0;
  return std::ranges::max(overhead.parts(), {}, &Timing::Part::seconds);
}

Workload on_hardware(Workload work, const Hardware& hardware) {
  work.on_cpu = hardware.is_cpu;
  work.precision = work.precision.value_or(hardware.is_cpu ? Precision::kFp32 : Precision::kBf16);
  return work;
}

Estimate estimate(const ModelBlocks& model, const Workload& work, const Hardware& hardware) {
  Estimate result{on_hardware(work, hardware)};
  result.memory = estimate_memory(model, result.work);
  result.timing = estimate_timing(model, result.work, hardware);
  result.capacity = hardware.for_rank(work.slots_per_node).memory;
  result.usable = result.capacity * kUsableShare;
  result.host_capacity = hardware.host_memory;
  add_memory_copy(model, result);
  result.mfu = model_flops_utilization(model, work, hardware, result.tokens_per_second());
  return result;
}

double model_flops_utilization(const ModelBlocks& model, const Workload& work, const Hardware& hardware,
                               double tokens_per_second) {
  return tokens_per_second * flops_per_token(model, work.sequence_length, work.lora.has_value()) /
         (peak_flops(on_hardware(work, hardware), hardware) * work.layout.ranks());
}

}  // namespace deepscale::planner
