#include "lib/planner/memory.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "lib/planner/activations.h"
#include "lib/training/pipeline.h"

namespace deepscale::planner {
namespace {

/// What comes on top of the model states at one moment of a step.
struct Moment {
  double activations = 0;
  double buffers = 0;
  double gradients_to_come = 0;  // states that do not exist yet

  double total() const { return activations + buffers - gradients_to_come; }
  bool operator<(const Moment& other) const { return total() < other.total(); }
};

/// One or more blocks of a kind in a row.
struct Visit {
  const Holding* held;  // what is trained
  int64_t frozen;
  const Activations* activations;
  int64_t blocks = 1;
};

class StageMemory {
 public:
  StageMemory(const ModelBlocks& model, const Workload& work)
      : work_(work),
        holdings_(model.trained(work, work.expert_tensor)),
        frozen_(model.frozen(work, work.expert_tensor)),
        activations_(activations_of(model.config(), work)),
        boundary_(boundary_bytes(model.config(), work)) {}

  Memory of(const StageBlocks& stage, int index) const {
    const Holding held = holdings_.on(stage);
    const Footprint footprint = states_of(held, frozen_.on(stage));
    const auto on_device = [&](int64_t bytes, bool is_offloaded) {
      return is_offloaded && !work_.on_cpu ? 0.0 : bytes;
    };
    const ZeroSpec& zero = work_.zero;
    const Moment peak = fullest_moment(stage, index);
    const double extra_gradients = work_.element_bytes() < 4 ? work_.engine.extra_gradient_bytes : 0;
    Memory memory{.parameters = on_device(footprint.weights, zero.offload_parameters),
                  .gradients = on_device(footprint.gradients, zero.offload_optimizer && zero.stage >= 2),
                  .optimizer = on_device(footprint.optimizer, zero.offload_optimizer),
                  .activations = peak.activations,
                  .buffers = peak.buffers + peak.activations * work_.engine.allocator_overhead +
                             extra_gradients * held.total() + standing_bucket(held) + messages(index),
                  .stage = index,
                  .offloaded = work_.on_cpu ? 0.0 : footprint.on_host};
    memory.most_states = memory.states();
    memory.gradients -= peak.gradients_to_come;
    return memory;
  }

 private:
  Footprint states_of(const Holding& held, const Holding& frozen) const {
    const ZeroSpec& zero = work_.zero;
    Footprint footprint =
        footprint_of(held, frozen, holdings_.expert_copies, work_, static_cast<int>(work_.gradient_bytes()));
    const bool lacks_copy =
        work_.precision == Precision::kFp32 && zero.offload_optimizer == zero.offload_parameters;
    if (work_.engine.copies_fp32_weights && lacks_copy && zero.stage >= 1) {
      const int64_t copy = footprint.optimizer / 2;  // as large as either moment
      footprint.optimizer += copy;
      if (zero.offload_optimizer) footprint.on_host += copy;
    }
    return footprint;
  }

  /// In passes through the whole stage.
  double under_way(int index) const {
    const int64_t passes =
        passes_under_way(work_.layout, index, std::llround(std::ceil(work_.accumulation())));
    return static_cast<double>(passes) / work_.layout.virtual_stages;
  }

  /// Gradients that were sent to the stage before, and are not yet known to have arrived.
  double messages(int index) const {
    const int chunks = work_.layout.virtual_stages - (index == 0 ? 1 : 0);
    return boundary_ *
           std::clamp<double>(chunks * work_.accumulation() - 1, 0, sends_under_way(work_.layout));
  }

  double standing_bucket(const Holding& held) const {
    if (!work_.engine.has_standing_bucket || work_.zero.stage == 0) return 0;
    return std::min<double>(work_.engine.bucket_elements, held.total()) * work_.gradient_bytes();
  }

  /// The elements of the buckets that the block's gradients are reduced in, in that order. A bucket stays
  /// within the parameters that the same ranks hold. Of many alike, two stand for all.
  std::vector<double> buckets(const Holding& block) const {
    const int64_t spread = work_.layout.expert > 1 ? block.experts : 0;
    const int64_t split = work_.layout.tensor > 1 ? block.total() - block.whole - spread : 0;
    const double most = std::max(work_.engine.bucket_elements, work_.engine.largest_tensor(block));
    std::vector<double> sizes;
    for (const int64_t count : {spread, split, block.total() - spread - split}) {
      const auto elements = static_cast<double>(count);
      if (elements > most) sizes.push_back(std::min(most, elements - most));
      if (elements > 0) sizes.push_back(std::min(most, elements));
    }
    return sizes;
  }

  /// The stage's blocks as its backward pass meets them. From the third of a kind, memory only falls or only
  /// rises.
  std::vector<Visit> backward_order(const StageBlocks& stage) const {
    std::vector<Visit> visits;
    if (stage.has_head) visits.push_back({&holdings_.head, frozen_.head.total(), &activations_.head});
    const auto add_layers = [&](int64_t count, const Holding& held, const Holding& frozen,
                                const Activations& activations) {
      for (int64_t layer = 0; layer < std::min<int64_t>(count, 4); ++layer)
        visits.push_back({&held, frozen.total(), &activations, layer == 2 && count > 4 ? count - 3 : 1});
    };
    add_layers(stage.mixture, holdings_.mixture, frozen_.mixture, activations_.mixture);
    add_layers(stage.dense, holdings_.dense, frozen_.dense, activations_.dense);
    if (stage.has_embedding)
      visits.push_back({&holdings_.embedding, frozen_.embedding.total(), &activations_.embedding});
    return visits;
  }

  /// The bytes of a gradient that is made whole before it is added to the sum.
  double new_gradient(const Holding& block) const {
    const double element = work_.element_bytes();
    const bool is_fused = work_.engine.has_fused_operations;
    if (is_fused && (element == 4 || &block == &holdings_.embedding)) return 0;
    if (is_fused && !work_.on_cpu) return block.experts > 0 ? block.largest_stack * element : 0;
    // To add a 16-bit gradient to the sum, a CPU first converts it.
    return work_.engine.largest_tensor(block) * (element + (work_.on_cpu && element < 4 ? 4 : 0));
  }

  /// Walks a backward pass. From ZeRO 2 a bucket's gradient is whole while it is filled, and until two later
  /// ones are being reduced, also into the next micro-batch.
  Moment fullest_moment(const StageBlocks& stage, int index) const {
    const double element = work_.element_bytes();
    const bool is_fused = work_.engine.has_fused_operations;
    const double bucket_bytes =
        work_.zero.stage >= 2 && !work_.engine.has_standing_bucket ? work_.gradient_bytes() : 0;
    const std::vector<Visit> visits = backward_order(stage);
    std::array<double, 2> reducing{};
    const auto reduce = [&](const Visit& visit) {
      for (const double elements : buckets(*visit.held)) reducing = {reducing[1], elements * bucket_bytes};
    };
    if (work_.accumulation() > 1) std::ranges::for_each(visits, reduce);

    const auto kept = work_.recompute ? &Activations::input : &Activations::saved;
    StageBlocks body = stage;
    body.has_head = false;
    double waiting = body.sum(activations_, kept) * under_way(index);
    // Below ZeRO 2 a block's gradients exist from the step's first backward pass through it.
    const bool gradients_grow = is_fused && work_.zero.stage < 2 && work_.accumulation() == 1;
    double to_come = gradients_grow ? holdings_.on(stage).total() * work_.gradient_bytes() : 0;
    Moment fullest{.gradients_to_come = to_come};
    const auto consider = [&](const Moment& moment) { fullest = std::max(fullest, moment); };
    for (size_t i = 0; i < visits.size(); ++i) {
      const auto& [held, frozen, activations, blocks] = visits[i];
      const bool is_head = held == &holdings_.head;
      double own = activations->saved + activations->working - (is_head ? 0 : activations->*kept);
      if (is_head && !is_fused) {
        consider({waiting + own, reducing[0] + reducing[1]});  // the loss
        own = activations->saved + activations->working / work_.engine.loss_bytes * element;
      }
      if (is_head && stage.has_embedding && holdings_.tied > 0)
        reducing[1] = 0;  // it is the bucket to be filled
      const int64_t next = i + 1 < visits.size() ? visits[i + 1].held->total() + visits[i + 1].frozen : 0;
      // Gloo's all-gather, which other engines use, makes a copy that may or may not be gone by the peak.
      const double copies = work_.on_cpu && !is_fused && work_.layout.replicas() > 1 ? 1.6 : 1;
      const double gathered = work_.zero.stage == 3 ? (held->total() + frozen + copies * next) * element : 0;
      const double most = std::max(work_.engine.bucket_elements, work_.engine.largest_tensor(*held));
      const double filling = std::min<double>(most, held->total()) * bucket_bytes;
      const double block_gradients = held->total() * work_.gradient_bytes();
      consider({waiting + own, gathered + new_gradient(*held) + filling + reducing[0] + reducing[1],
                std::max(0.0, to_come - block_gradients)});
      to_come = std::max(0.0, to_come - blocks * block_gradients);
      reduce(visits[i]);
      if (!is_head) waiting -= blocks * activations->*kept;
    }
    consider({});
    return fullest;
  }

  const Workload& work_;
  Holdings holdings_;  // of what is trained
  Holdings frozen_;
  PerBlock<Activations> activations_;
  double boundary_;
};

}  // namespace

Memory estimate_memory(const ModelBlocks& model, const Workload& work) {
  const StageMemory memory(model, work);
  Memory fullest;
  double most_states = 0;
  double most_offloaded = 0;
  int index = 0;
  for (const StageBlocks& stage : stages_of(model, work)) {
    const Memory each = memory.of(stage, index++);
    if (each.total() > fullest.total()) fullest = each;
    most_states = std::max(most_states, each.most_states);
    most_offloaded = std::max(most_offloaded, each.offloaded);
  }
  const double copy = work.engine.saves_behind ? checkpoint_bytes(model, work) / work.layout.ranks() : 0;
  fullest.most_states = most_states;
  fullest.offloaded = most_offloaded * work.slots_per_node;
  fullest.host = fullest.offloaded + copy * work.slots_per_node;
  return fullest;
}

}  // namespace deepscale::planner
