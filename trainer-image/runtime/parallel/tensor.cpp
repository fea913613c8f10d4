#include "trainer-image/runtime/parallel/tensor.h"

#include "lib/base/error.h"
#include "trainer-image/runtime/comm/collectives.h"

namespace deepscale {

torch::Tensor Linear::operator()(const torch::Tensor& input) const {
  return summed_over.size() > 1 ? finish(term(input)) : operations.linear(input, {weight, bias, transposed});
}

torch::Tensor Linear::term(const torch::Tensor& input) const {
  return operations.linear(input, {weight, {}, transposed});
}

torch::Tensor Linear::finish(const torch::Tensor& term) const {
  const torch::Tensor total = reduce_scatter_sequence(term, summed_over);
  return bias.defined() ? total + bias : total;
}

ModelSharding::ModelSharding(const std::vector<ParameterShape>& shapes, Mesh mesh) : mesh_(std::move(mesh)) {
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
  torch::Tensor& tensor = made_[{names, part}];
  if (!tensor.defined()) tensor = torch::empty({0}, torch::requires_grad());
  std::vector<Parameter::Part> parts;
  for (const std::string& name : names) {
    const Shape& whole = shape(name).shape;
    parts.push_back(
        {name, whole, part == kAllParts ? Box::whole(whole) : shards(name, part)[mesh_.at.tensor]});
  }
  const ParameterShape& first = shape(names.front());
  const bool is_cut = first.cut.dimension >= 0 && mesh_.layout.tensor > 1;
  const bool is_spread = first.expert >= 0 && mesh_.layout.expert > 1;
  asked_for_.push_back({tensor, std::move(parts),
                        is_spread ? Copies::kSameExpert
                        : is_cut  ? Copies::kDataParallel
                                  : Copies::kAll});
  return tensor;
}

Linear ModelSharding::linear(const std::string& name, bool transposed, int part) {
  const bool is_cut_by_inputs = shape(name + ".weight").cut.dimension == (transposed ? 0 : 1);
  return {parameter(name + ".weight", part),
          has(name + ".bias") ? parameter(name + ".bias", part) : torch::Tensor(), transposed,
          is_cut_by_inputs ? mesh_.tensor : Group(), mesh_.operations};
}

Linear ModelSharding::stacked_linear(const std::vector<std::string>& names) {
  const auto all = [&](const char* suffix) {
    std::vector<std::string> each = names;
    for (std::string& name : each) name += suffix;
    return stacked(each);
  };
  return {all(".weight"), has(names.front() + ".bias") ? all(".bias") : torch::Tensor(), false, Group(),
          mesh_.operations};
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
