#include "deepscale/parallel/tensor.h"

#include "core/error.h"
#include "deepscale/parallel/collectives.h"

namespace deepscale {

torch::Tensor Linear::operator()(const torch::Tensor& input) const {
  return summed_over.size() > 1 ? finish(term(input)) : operations.linear(input, {weight, bias, transposed});
}

torch::Tensor Linear::term(const torch::Tensor& input) const {
  return operations.linear(input, {weight, {}, transposed});
}

torch::Tensor Linear::finish(const torch::Tensor& term) const {
  const torch::Tensor total = sum_and_scatter_positions(term, summed_over);
  return bias.defined() ? total + bias : total;
}

torch::Tensor Vocabulary::embed(const torch::Tensor& input, std::optional<int64_t> padding_token) const {
  const int64_t padding_row =
      padding_token && tokens.contains(*padding_token) ? *padding_token - tokens.begin : -1;
  if (group.size() == 1) return operations.embedding(weight, input, padding_row);
  const torch::Tensor rows = input - tokens.begin;
  const torch::Tensor is_ours = (rows >= 0) & (rows < tokens.size());
  return sum_and_scatter_positions(
      operations.embedding(weight, rows * is_ours, padding_row) * is_ours.unsqueeze(-1), group);
}

torch::Tensor Vocabulary::summed_cross_entropy(const torch::Tensor& logits,
                                               const torch::Tensor& targets) const {
  const torch::Tensor scores = logits.flatten(0, 1).to(torch::kFloat);
  const torch::Tensor wanted = targets.flatten();
  if (group.size() == 1)
    return torch::cross_entropy_loss(scores, wanted, {}, at::Reduction::Sum, /*ignore_index=*/-1);

  const torch::Tensor highest = scores.detach().amax(1);
  group.maximum(highest).wait();
  const torch::Tensor shifted = scores - highest.unsqueeze(1);
  const torch::Tensor columns = wanted - tokens.begin;
  const torch::Tensor is_ours = (columns >= 0) & (columns < tokens.size());
  const torch::Tensor at_target = shifted.gather(1, (columns * is_ours).unsqueeze(1)).squeeze(1) * is_ours;
  const torch::Tensor totals = sum_terms(torch::stack({shifted.exp().sum(1), at_target}), group);
  return ((totals[0].log() - totals[1]) * (wanted >= 0)).sum();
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
