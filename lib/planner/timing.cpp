#include "lib/planner/timing.h"

#include <algorithm>
#include <cmath>

#include "lib/planner/activations.h"
#include "lib/planner/fabric.h"

namespace deepscale::planner {
namespace {

// The shares of the peak FLOPs that matrix products and attention reach.
constexpr double kMatmulEfficiency = 0.6;
constexpr double kAttentionEfficiency = 0.35;
// Of a layer's time to be launched, for each expert.
constexpr double kExpertLaunchShare = 0.2;
// On these, one product serves all experts.
constexpr std::string_view kGroupingDevices[] = {"H100", "H200", "B200", "GB200", "GB300"};
// AdamW reads the gradient, and reads and writes the weight and both moments; then the weight is cast.
constexpr double kOptimizerBytes = 34;
constexpr double kHostMemoryBandwidth = 100e9;  // of a node

/// How often a step moves a stage's gradients and weights round their data-parallel ring.
struct RingPasses {
  double gradients;
  double weights;

  explicit RingPasses(const Workload& work) {
    const int stage = work.zero.stage;
    gradients = stage == 0 ? 2 : stage == 1 ? 1 : work.accumulation();
    weights = stage == 0 ? 0 : stage < 3 ? 1 : 2 * work.accumulation();
  }
};

class StepClock {
 public:
  StepClock(const ModelBlocks& model, const Workload& work, const Hardware& hardware)
      : model_(model),
        work_(work),
        fitted_(work.engine.calibration),
        device_(hardware.for_rank(work.slots_per_node)),
        flops_(peak_flops(work, hardware)),
        fabric_(device_, work.slots_per_node, fitted_),
        holdings_(model.holdings(work.layout, work.expert_tensor)),
        trained_(work.lora ? model.trained(work, work.expert_tensor) : holdings_),
        tensor_{static_cast<double>(work.layout.tensor), 1},
        data_{static_cast<double>(work.layout.replicas()), tensor_.size},
        pipeline_{static_cast<double>(work.layout.pipeline), data_.size * tensor_.size},
        gathered_(work.tokens() * model.config().hidden * work.element_bytes()) {
    const PerBlock<Activations> activations = activations_of(model.config(), work);
    blocks_ = {end_block(holdings_.embedding, activations.embedding, 0),
               layer(holdings_.dense, activations.dense), layer(holdings_.mixture, activations.mixture),
               end_block(holdings_.head, activations.head, holdings_.head.total())};
  }

  Timing step() const {
    const double micro_batches = work_.accumulation();
    const double chunks = work_.layout.virtual_stages;
    Timing timing;
    double slowest = 0;
    double all = 0;
    Timing last_to_end;
    for (const StageBlocks& stage : stages_of(model_, work_)) {
      Timing each;
      for (const auto part :
           {&Timing::compute, &Timing::launch, &Timing::tensor, &Timing::expert, &Timing::context}) {
        each.*part = stage.sum(blocks_, part);
        timing.*part += each.*part * micro_batches / pipeline_.size;
      }
      each.pipeline = 2 * chunks * fabric_.send(pipeline_, boundary_bytes(model_.config(), work_));
      timing.pipeline = each.pipeline * micro_batches;
      slowest = std::max(slowest, each.total());
      all += each.total();
      const Timing end = state_traffic(stage, each.total());
      if (end.total() > last_to_end.total()) last_to_end = end;
    }
    // The slowest stage sets the pace, and one micro-batch's way through the others comes on top.
    // With too few of them, that way sets it.
    const double passes = std::max(micro_batches * slowest + (all - slowest) / chunks,
                                   all + (micro_batches - 1) * slowest / chunks);
    timing.bubble = std::max(0.0, passes - timing.total());
    timing.pipeline += last_to_end.pipeline;
    timing.data = last_to_end.data;
    timing.offload = last_to_end.offload;
    timing.optimizer = last_to_end.optimizer;
    const Engine& engine = work_.engine;
    timing.pipeline += engine.micro_batch_stall.on(work_.nodes()) * micro_batches * (1 - 1 / pipeline_.size);
    if (pipeline_.size == 1) timing.data += engine.replica_stall.on(work_.nodes()) * (data_.size - 1);
    return timing;
  }

 private:
  /// One forward and one backward pass, in which a token meets `active` of the rank's parameters.
  double compute(const Holding& held, double active, double activation_bytes) const {
    // Each pass reads the weights, and the new gradient is written, read and added to the sum.
    const double gradient_traffic = work_.lora ? 0 : 2 * work_.element_bytes() + 2 * work_.gradient_bytes();
    const double weight_traffic = held.total() * (2 * work_.element_bytes() + gradient_traffic);
    return flops_per_parameter(work_.lora.has_value()) * active * work_.tokens() /
               (flops_ * kMatmulEfficiency) +
           (fitted_.activation_passes * activation_bytes + weight_traffic) / device_.memory_bandwidth;
  }

  Timing end_block(const Holding& held, const Activations& activations, double active) const {
    return {.compute = compute(held, active, activations.saved + activations.working / 2),
            .tensor = 2 * fabric_.ring(tensor_, gathered_)};
  }

  Timing layer(const Holding& held, const Activations& activations) const {
    const ModelConfig& config = model_.config();
    const Engine& engine = work_.engine;
    const double routed = held.experts > 0 ? config.mixture.per_token * work_.expert_capacity : 0;
    const double active = held.cut + held.whole + routed * model_.expert_parameters() / tensor_.size;
    // The causal mask spares half, and the backward pass computes the scores again: 3.5 forward passes.
    const double attention = 3.5 / 2 * attention_flops(config, mean_span()) * work_.tokens() / tensor_.size /
                             (flops_ * kAttentionEfficiency);
    const double passes = work_.recompute ? 3 : 2;
    const double repeated = work_.recompute ? 4.0 / 3 : 1;
    const double elementwise = work_.recomputes_elementwise ? 2 : 1;

    Timing timing;
    timing.compute = repeated * (compute(held, active, elementwise * activations.saved) + attention);
    const double calls = 4 * passes + (engine.splits_sequence && engine.gathers_inputs_again ? 2 : 0);
    timing.tensor = fabric_.ring(tensor_, calls * gathered_, calls);
    if (routed > 0) {
      const double stride = work_.expert_tensor > 0 ? work_.expert_tensor : tensor_.size;
      timing.expert = 2 * passes *
                      fabric_.all_to_all({static_cast<double>(work_.layout.expert), stride},
                                         routed * gathered_ * stride / tensor_.size);
    }
    timing.context = std::max(0.0, (passes + 1) * context_ring() -
                                       (engine.hides_context_traffic ? fitted_.overlap * attention : 0));
    if (!device_.is_cpu) {
      const bool has_grouped_product = engine.has_fused_operations && work_.precision == Precision::kBf16 &&
                                       std::ranges::count(kGroupingDevices, device_.device) > 0;
      const double experts = routed == 0           ? 0
                             : has_grouped_product ? 1
                                                   : config.mixture.experts / work_.layout.expert;
      const double stall = pipeline_.size > 1 && tensor_.size > 1 ? engine.pipeline_stall * tensor_.size : 0;
      const double issuing = repeated * fitted_.launch_seconds * (1 + kExpertLaunchShare * experts) + stall;
      timing.launch = std::max(0.0, issuing - timing.total());
    }
    return timing;
  }

  /// Over the layers, the length of a sequence whose attention would cost as much without a window.
  int64_t mean_span() const {
    const ModelConfig& config = model_.config();
    const int64_t length = work_.sequence_length;
    if (config.attention.window == 0) return length;
    const int64_t full = std::ssize(config.attention.full_layers);
    return (full * length + (config.layers - full) * std::min(length, 2 * config.attention.window)) /
           config.layers;
  }

  /// The keys and values of a micro-batch go round the ranks that share its sequences.
  double context_ring() const {
    const AttentionConfig& attention = model_.config().attention;
    const double width =
        attention.key_value_heads * (attention.head_size + attention.value_size) / tensor_.size;
    return fabric_.ring({static_cast<double>(work_.layout.context), tensor_.size},
                        work_.tokens() * work_.layout.context * width * work_.element_bytes());
  }

  /// One pass of `held` round the ranks that hold the same.
  double data_ring(const Holding& held, double element_bytes) const {
    const auto ring = [&](const RankGroup& group, double elements) {
      if (elements == 0 || group.size == 1) return 0.0;
      const double calls =
          std::ceil(elements / std::max(work_.engine.bucket_elements, work_.engine.largest_tensor(held)));
      const double near = fabric_.ring(group, elements * element_bytes, calls);
      const Sites& sites = work_.sites;
      if (sites.count == 1) return near;
      const double rings = work_.layout.ranks() / group.size;
      return std::max(near, elements * element_bytes * rings / sites.bandwidth) +
             calls * sites.count * sites.latency;
    };
    const double copies = holdings_.expert_copies;
    return ring(data_, held.cut + held.whole) + ring({copies, pipeline_.stride / copies}, held.experts);
  }

  /// What a stage that takes `pass` seconds for a micro-batch spends on its gradients, weights and optimizer.
  Timing state_traffic(const StageBlocks& stage, double pass) const {
    const Holding held = trained_.on(stage);
    const ZeroSpec& zero = work_.zero;
    const RingPasses passes(work_);
    const double reducing = passes.gradients * data_ring(held, work_.gradient_bytes());
    const double gathering =
        passes.weights * data_ring(zero.stage == 3 ? holdings_.on(stage) : held, work_.element_bytes());
    // Gradients go while backward passes run, which are two thirds of the work; at stage 3 weights go too.
    const double backward = zero.stage == 1 && !work_.engine.overlaps_sharded_reduction ? 0 : pass * 2 / 3;
    const double cover =
        zero.stage < 2 ? backward : work_.accumulation() * (zero.stage == 2 ? backward : pass);
    const double hideable = reducing + (zero.stage == 3 ? gathering : 0);

    Timing timing;
    timing.data = reducing + gathering - fitted_.overlap * std::min(hideable, cover);
    if (stage.has_embedding != stage.has_head && trained_.tied > 0)
      timing.pipeline = fabric_.send(pipeline_, trained_.tied * work_.gradient_bytes());

    const Footprint shards =
        footprint_of(held, {}, holdings_.expert_copies, {.layout = work_.layout, .zero = zero});
    const double updated = shards.optimizer / 12.0;
    const bool on_host = zero.offload_optimizer && !device_.is_cpu;
    timing.optimizer = updated * kOptimizerBytes /
                       (on_host ? kHostMemoryBandwidth / work_.slots_per_node : device_.memory_bandwidth);
    if (device_.is_cpu) return timing;
    const double down = on_host ? (zero.stage >= 2 ? work_.accumulation() : 1) * work_.gradient_bytes() : 0;
    const double up = (zero.offload_parameters ? passes.weights : on_host ? 1 : 0) * work_.element_bytes();
    const double fetched =
        zero.offload_parameters && work_.lora ? holdings_.on(stage).total() / data_.size : updated;
    timing.offload = (updated * down + fetched * up) / device_.host_link_bandwidth;
    return timing;
  }

  const ModelBlocks& model_;
  const Workload& work_;
  const Calibration& fitted_;
  Hardware device_;
  double flops_;
  Fabric fabric_;
  Holdings holdings_;
  Holdings trained_;
  RankGroup tensor_;
  RankGroup data_;
  RankGroup pipeline_;
  double gathered_;  // the bytes of a micro-batch's residual stream
  PerBlock<Timing> blocks_;
};

}  // namespace

std::array<Timing::Part, 10> Timing::parts() const {
  return {{{"compute", "compute", compute},
           {"launch", "kernel launches", launch},
           {"bubble", "pipeline bubble", bubble},
           {"tensor", "tensor traffic", tensor},
           {"pipeline", "pipeline traffic", pipeline},
           {"data", "data traffic", data},
           {"expert", "expert traffic", expert},
           {"context", "context traffic", context},
           {"offload", "offload traffic", offload},
           {"optimizer", "optimizer", optimizer}}};
}

double Timing::total() const {
  double seconds = 0;
  for (const Part& part : parts()) seconds += part.seconds;
  return seconds;
}

Timing estimate_timing(const ModelBlocks& model, const Workload& work, const Hardware& hardware) {
  return StepClock(model, work, hardware).step();
}

double peak_flops(const Workload& work, const Hardware& hardware) {
  const Hardware device = hardware.for_rank(work.slots_per_node);
  return work.precision == Precision::kFp32 ? device.fp32_flops : device.flops;
}

std::optional<double> pipeline_weight(const ModelBlocks& model, const Workload& work) {
  const Layout& layout = work.layout;
  if (layout.pipeline == 1 || layout.replicas() == 1) return std::nullopt;
  const Holdings holdings = work.zero.stage == 3 ? model.holdings(layout, work.expert_tensor)
                                                 : model.trained(work, work.expert_tensor);
  const auto moved = [](double elements, double ranks) { return elements * (ranks - 1) / ranks; };
  double elements = 0;
  for (const StageBlocks& stage : stages_of(model, work)) {
    const Holding held = holdings.on(stage);
    elements += moved(held.cut + held.whole, layout.replicas()) + moved(held.experts, holdings.expert_copies);
  }
  const RingPasses passes(work);
  const double ring = elements / layout.pipeline *
                      (passes.gradients * work.gradient_bytes() + passes.weights * work.element_bytes());
  const double hop = 2 * work.accumulation() * layout.virtual_stages * boundary_bytes(model.config(), work);
  // Every rank of a stage on a node has its own hop, but only one ring for each tensor rank leaves the node.
  const int hops = std::min(work.slots_per_node, layout.replicas() * layout.tensor);
  const int rings = std::min(work.slots_per_node, layout.tensor);
  return hop * hops / (ring * rings);
}

}  // namespace deepscale::planner
