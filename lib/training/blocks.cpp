#include "lib/training/blocks.h"

#include <algorithm>
#include <array>

namespace deepscale {

Holding Holdings::on(const StageBlocks& stage) const {
  const auto count = [&](int64_t Holding::* part) { return static_cast<int64_t>(stage.sum(*this, part)); };
  const auto most = [&](int64_t Holding::* part) {
    return std::max({stage.has_embedding ? embedding.*part : 0, stage.dense > 0 ? dense.*part : 0,
                     stage.mixture > 0 ? mixture.*part : 0, stage.has_head ? head.*part : 0});
  };
  return {count(&Holding::cut) - (stage.has_embedding && stage.has_head ? tied : 0), count(&Holding::whole),
          count(&Holding::experts), most(&Holding::largest), most(&Holding::largest_stack)};
}

ModelBlocks::ModelBlocks(ModelConfig config) : config_(std::move(config)) {
  const int64_t last = config_.layers - 1;
  // The first layer of each kind stands for all.
  std::array<int64_t, 2> first = {-1, -1};
  for (int64_t layer = last; layer >= 0; --layer) first[config_.has_experts(layer) ? 1 : 0] = layer;
  for (ParameterShape& parameter : parameter_shapes(config_)) {
    parameters_ += element_count(parameter.shape);
    const int64_t layer = parameter.layer;
    if (layer < 0) {
      shapes_.embedding.push_back(std::move(parameter));
    } else if (layer > last) {
      shapes_.head.push_back(std::move(parameter));
    } else if (layer == first[0]) {
      shapes_.dense.push_back(std::move(parameter));
    } else if (layer == first[1] && parameter.expert <= 0) {
      shapes_.mixture.push_back(std::move(parameter));
    }
  }
  if (config_.tied_embeddings) shapes_.head.push_back(shapes_.embedding.front());
}

int64_t ModelBlocks::expert_parameters() const {
  int64_t count = 0;
  for (const ParameterShape& parameter : shapes_.mixture) {
    if (parameter.expert == 0) count += element_count(parameter.shape);
  }
  return count;
}

int64_t ModelBlocks::active_parameters() const {
  const MixtureConfig& mixture = config_.mixture;
  return parameters_ - config_.mixture_layers() * (mixture.experts - mixture.per_token) * expert_parameters();
}

Holdings ModelBlocks::holdings(const Layout& layout, int expert_tensor) const {
  return holdings_of(shapes_, layout, expert_tensor);
}

Holdings ModelBlocks::trained(const TrainingOptions& options, int expert_tensor) const {
  if (!options.lora) return holdings(options.layout, expert_tensor);
  return holdings_of(adapted(*options.lora, false), options.layout, expert_tensor);
}

Holdings ModelBlocks::frozen(const TrainingOptions& options, int expert_tensor) const {
  return options.lora ? holdings_of(adapted(*options.lora, true), options.layout, expert_tensor) : Holdings();
}

int64_t ModelBlocks::trained_parameters(const std::optional<LoraSpec>& lora) const {
  return lora ? trained({.lora = lora}).on(stages(1).front()).total() : parameters_;
}

ModelBlocks::Shapes ModelBlocks::adapted(const LoraSpec& lora, bool are_frozen) const {
  Shapes chosen;
  for (const auto block : {&Shapes::embedding, &Shapes::dense, &Shapes::mixture, &Shapes::head}) {
    chosen.*block = with_adapters(shapes_.*block, config_, lora);
    std::erase_if(chosen.*block, [&](const ParameterShape& each) { return each.is_frozen != are_frozen; });
  }
  return chosen;
}

Holdings ModelBlocks::holdings_of(const Shapes& all, const Layout& layout, int expert_tensor) const {
  if (expert_tensor == 0) expert_tensor = layout.tensor;
  const auto elements = [&](const ParameterShape& parameter) {
    const int ranks = parameter.expert >= 0 ? expert_tensor : layout.tensor;
    int64_t count = 0;
    for (int part = 0; part < parameter.cut.parts; ++part)
      count += element_count(tensor_shard(parameter, ranks, 0, part).size);
    return count;
  };
  const auto is_gate = [&](const ParameterShape& parameter) {
    return std::ranges::any_of(
        std::array{&config_.names.gate, &config_.names.expert_gate},
        [&](const auto* name) { return !name->empty() && parameter.name.ends_with(*name + ".weight"); });
  };
  const auto holding = [&](const std::vector<ParameterShape>& shapes) {
    Holding held;
    for (const ParameterShape& parameter : shapes) {
      const int64_t count = elements(parameter);
      const int64_t alike = parameter.expert >= 0 ? config_.mixture.experts / layout.expert : 1;
      held.largest = std::max(held.largest, count);
      held.largest_stack = std::max(held.largest_stack, count * alike * (is_gate(parameter) ? 2 : 1));
      if (parameter.expert >= 0) {
        held.experts += count * alike;
      } else {
        (parameter.cut.dimension < 0 ? held.whole : held.cut) += count;
      }
    }
    return held;
  };
  const ParameterShape& embedding = shapes_.embedding.front();
  const bool has_tied =
      config_.tied_embeddings && !all.embedding.empty() && all.embedding.front().name == embedding.name;
  return {{holding(all.embedding), holding(all.dense), holding(all.mixture), holding(all.head)},
          has_tied ? elements(embedding) : 0,
          std::max(1, layout.replicas() * layout.tensor / layout.expert / expert_tensor)};
}

StageBlocks ModelBlocks::stage(int index, int stages, Range layers) const {
  const std::set<int64_t>& listed = config_.mixture.dense_layers;
  const int64_t dense = config_.mixture.experts == 0
                            ? layers.size()
                            : std::distance(listed.lower_bound(layers.begin), listed.lower_bound(layers.end));
  return {dense, layers.size() - dense, index == 0, index + 1 == stages};
}

std::vector<StageBlocks> ModelBlocks::stages(int count, int virtual_stages) const {
  std::vector<StageBlocks> all(count);
  const int chunks = count * virtual_stages;
  for (int index = 0; index < chunks; ++index) {
    const StageBlocks added = stage(index % count, count, share_of(config_.layers, chunks, index));
    StageBlocks& own = all[index % count];
    own = {own.dense + added.dense, own.mixture + added.mixture, added.has_embedding, added.has_head};
  }
  return all;
}

Footprint footprint_of(const Holding& trained, const Holding& frozen, int64_t expert_copies,
                       const TrainingOptions& options, int gradient_bytes) {
  const ZeroSpec& zero = options.zero;
  const int64_t data = options.layout.replicas();
  const auto share = [](int64_t count, int64_t copies) { return (count + copies - 1) / copies; };
  const auto sharded_from = [&](int stage, const Holding& held) {
    if (zero.stage < stage) return held.total();
    return share(held.cut, data) + share(held.whole, data * options.layout.tensor) +
           share(held.experts, expert_copies);
  };
  const auto from_stage = [&](int stage) { return sharded_from(stage, trained); };
  const bool is_fp32 = options.precision == Precision::kFp32;
  const bool has_master_copy = !is_fp32 || zero.offload_optimizer != zero.offload_parameters;
  const bool offloads_gradients = zero.offload_optimizer && zero.stage >= 2;

  Footprint footprint{(from_stage(3) + sharded_from(3, frozen)) * (is_fp32 ? 4 : 2),
                      from_stage(2) * (offloads_gradients ? 4 : gradient_bytes),
                      from_stage(1) * (has_master_copy ? 12 : 8)};
  if (zero.offload_optimizer) footprint.on_host += footprint.optimizer;
  if (offloads_gradients) footprint.on_host += footprint.gradients;
  if (zero.offload_parameters) footprint.on_host += footprint.weights;
  return footprint;
}

}  // namespace deepscale
