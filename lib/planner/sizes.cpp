#include "lib/planner/sizes.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/planner/admission.h"
#include "lib/planner/units.h"

namespace deepscale::planner {
namespace {

// A rank holds its whole share of a step's tokens, and their mask, as int64.
constexpr double kBytesOfABatchToken = 16;
// The estimate of activations is off by a fraction, never by a multiple.
constexpr double kHopelessTimesOver = 4;
// Data that has not been read may be packed far shorter than the default length.
constexpr int64_t kShortestLikelySequence = 32;

void check_batch_tokens(const Workload& work, const Hardware& hardware) {
  const double bytes = work.tokens_per_step() / work.layout.data * kBytesOfABatchToken * work.slots_per_node;
  if (bytes <= hardware.host_memory) return;
  throw InputError(formatted(
      "spec.train.globalBatchSize: {} sequences of {} tokens take {} on a node, which has {}. It "
      "counts sequences, not tokens. Lower it, or data.sequenceLength",
      work.global_batch_size, work.sequence_length, gibibytes(bytes), gibibytes(hardware.host_memory)));
}

void check_activations(const ModelBlocks& model, const Workload& work, const Hardware& hardware) {
  const double capacity = hardware.for_rank(work.slots_per_node).memory;
  const auto is_hopeless = [&](const Workload& each) {
    return estimate_memory(model, each).activations > kHopelessTimesOver * capacity;
  };
  if (!is_hopeless(work)) return;
  Workload single = work;
  single.micro_batch_size = 1;
  throw InputError(formatted(
      "spec.train.{}: a micro-batch of {} by {} tokens needs about {} for activations, and a rank has {}. "
      "Lower it{}",
      is_hopeless(single) ? "data.sequenceLength" : "microBatchSize", work.micro_batch_size,
      work.sequence_length, gibibytes(estimate_memory(model, work).activations), gibibytes(capacity),
      work.recompute ? "" : ", or set recompute: true"));
}

}  // namespace

void check_sizes(const JobSpec& job, const ModelBlocks& model, const Hardware& hardware) {
  Workload work = on_hardware(workload_of(job, model.config()), hardware);
  if (estimate_memory(model, work).most_states > hardware.for_rank(work.slots_per_node).memory) return;
  check_batch_tokens(work, hardware);
  if (!job.train.data.sequence_length)
    work.sequence_length = std::min(work.sequence_length, kShortestLikelySequence);
  check_activations(model, work, hardware);
}

}  // namespace deepscale::planner
