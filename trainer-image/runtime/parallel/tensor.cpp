#include "trainer-image/runtime/parallel/tensor.h"

#include "lib/base/error.h"
#include "lib/base/random.h"
#include "trainer-image/runtime/comm/collectives.h"

namespace deepscale {
namespace {

std::vector<std::string> with_suffix(std::vector<std::string> names, std::string_view suffix) {
  for (std::string& name : names) name += suffix;
  return names;
}

}  // namespace

torch::Tensor Linear::operator()(const torch::Tensor& input, const Pass& pass) const {
  const torch::Tensor term = operations.linear(input, weights_for(input, pass));
  return summed_over.size() > 1 ? finish(term) : term;
}

Weights Linear::weights_for(const torch::Tensor& input, const Pass& pass) const {
  Weights weights{weight, summed_over.size() > 1 ? torch::Tensor() : bias, transposed, adapters};
  for (Adapter& adapter : weights.adapters) {
    const auto [rate, place, offsets, gap] = adapter.dropout;
    adapter.dropout = pass.dropout_mask(rate, place, position_shard * input.size(1));
    adapter.dropout.offsets[2] = offsets[2];
  }
  return weights;
}

torch::Tensor Linear::finish(const torch::Tensor& term) const {
  const torch::Tensor total = reduce_scatter_sequence(term, summed_over);
  return bias.defined() ? total + bias : total;
}

ModelSharding::ModelSharding(const std::vector<ParameterShape>& shapes, Mesh mesh, LoraSpec lora)
    : mesh_(std::move(mesh)), lora_(std::move(lora)) {
  for (const ParameterShape& shape : shapes) shapes_.emplace(shape.name, shape);
}

const ParameterShape& ModelSharding::shape(const std::string& name) const {
  if (!has(name)) throw InputError("ModelSharding: no shape was given for the parameter " + name);
  return shapes_.at(name);
}

std::vector<Box> ModelSharding::shards(const std::string& name, int part) const {
  std::vector<Box> boxes;
  boxes.reserve(mesh_.layout.tensor);
  for (int rank = 0; rank < mesh_.layout.tensor; ++rank) {
    boxes.push_back(tensor_shard(shape(name), mesh_.layout.tensor, rank, part));
  }
  return boxes;
}

torch::Tensor ModelSharding::parameter(const std::string& name, int part) { return stacked({name}, part); }

torch::Tensor ModelSharding::stacked(const std::vector<std::string>& names, int part) {
  using Copies = Parameter::Copies;
  const ParameterShape& first = shape(names.front());
  const bool is_cut = first.cut.dimension >= 0 && mesh_.layout.tensor > 1;
  const bool is_spread = first.expert >= 0 && mesh_.layout.expert > 1;
  if (first.cut.parts == 1) part = 0;
  torch::Tensor& tensor = made_[{names, part}];
  if (!tensor.defined()) tensor = torch::empty({0}, torch::requires_grad(!first.is_frozen));
  const Range wanted = part == kAllParts ? Range{0, is_cut ? first.cut.parts : 1} : Range{part, part + 1};
  std::vector<Parameter::Part> parts;
  for (const std::string& name : names) {
    const Shape& whole = shape(name).shape;
    for (auto each = static_cast<int>(wanted.begin); each < wanted.end; ++each) {
      parts.push_back(
          {name, whole,
           part == kAllParts && !is_cut ? Box::whole(whole) : shards(name, each)[mesh_.at.tensor]});
    }
  }
  asked_for_.push_back({tensor, std::move(parts),
                        is_spread ? (is_cut ? Copies::kSameExpert : Copies::kSameWholeExpert)
                                  : (is_cut ? Copies::kDataParallel : Copies::kAll)});
  return tensor;
}

std::optional<Adapter> ModelSharding::adapter(const std::vector<std::string>& names, int part) {
  const std::vector<std::string> first_matrices = with_suffix(names, kLoraA);
  if (!has(first_matrices.front())) return std::nullopt;
  const int64_t first_input = shards(first_matrices.front())[mesh_.at.tensor].offset[1];
  return Adapter{
      stacked(first_matrices),
      stacked(with_suffix(names, kLoraB), part),
      0,
      lora_.scale(),
      {lora_.dropout, static_cast<uint32_t>(random_stream(0, names.front())), {0, 0, first_input}}};
}

Linear ModelSharding::linear(const std::string& name, bool transposed, int part) {
  const bool is_cut_by_inputs = shape(name + ".weight").cut.dimension == (transposed ? 0 : 1);
  Linear layer{parameter(name + ".weight", part),
               has(name + ".bias") ? parameter(name + ".bias", part) : torch::Tensor(), transposed,
               is_cut_by_inputs ? mesh_.tensor : Group(), mesh_.operations};
  if (const auto own = adapter({name}, part)) layer.adapters.push_back(*own);
  return layer;
}

Linear ModelSharding::stacked_linear(const std::vector<std::string>& names) {
  Linear layer{stacked(with_suffix(names, ".weight")),
               has(names.front() + ".bias") ? stacked(with_suffix(names, ".bias")) : torch::Tensor(), false,
               Group(), mesh_.operations};
  for (int64_t first_output = 0; const std::string& name : names) {
    if (const auto own = adapter({name})) layer.adapters.emplace_back(*own).first_output = first_output;
    first_output += shards(name + ".weight")[mesh_.at.tensor].size[0];
  }
  return layer;
}

Vocabulary ModelSharding::vocabulary(const std::string& name) {
  const Box box = shards(name + ".weight")[mesh_.at.tensor];
  return {parameter(name + ".weight"),
          {box.offset[0], box.offset[0] + box.size[0]},
          mesh_.tensor,
          mesh_.operations};
}

Block ModelSharding::block(Block::Forward forward) {
  return {std::move(forward), std::exchange(asked_for_, {})};
}

}  // namespace deepscale
