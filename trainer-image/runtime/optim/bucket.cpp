#include "trainer-image/runtime/optim/bucket.h"

#include <algorithm>

namespace deepscale {
namespace {

using Kind = MemoryOptimizer::Kind;

// Parameters and parts start at multiples of this many elements, which keeps vector loads aligned.
constexpr int64_t kAlignment = 64;

int64_t round_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

}  // namespace

Bucket::Bucket(std::vector<Parameter> parameters, Group group, int stage, torch::ScalarType type,
               MemoryOptimizer& memory)
    : parameters_(std::move(parameters)),
      group_(std::move(group)),
      stage_(is_frozen() && stage < 3 ? 0 : stage),
      is_optimizer_offloaded_(memory.is_offloaded(Kind::kOptimizer)),
      are_weights_offloaded_(memory.is_offloaded(Kind::kParameters)) {
  lay_out();
  const int64_t count = updated_.size();
  const auto optimizer_zeros = [&] { return memory.zeros(Kind::kOptimizer, count, torch::kFloat); };
  weights_ = memory.zeros(Kind::kWorking, size_, type);
  kept_weights_ = stage_ == 3 ? memory.zeros(Kind::kParameters, count, type) : updated_part(weights_);
  const bool needs_no_copy = type == torch::kFloat && is_optimizer_offloaded_ == are_weights_offloaded_;
  state_ = is_frozen() ? AdamState{kept_weights_}
                       : AdamState{needs_no_copy ? kept_weights_ : optimizer_zeros(), optimizer_zeros(),
                                   optimizer_zeros()};

  if (std::ranges::any_of(parameters_, [](const Parameter& each) { return each.tensor.numel() > 0; })) {
    const torch::Tensor given = memory.zeros(Kind::kWorking, size_, torch::kFloat);
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i].tensor.numel() > 0) view_of(given, i).copy_(parameters_[i].tensor.detach());
    }
    group_.broadcast(given).wait();
    state_.weights.copy_(updated_part(given));
  }
  for (size_t i = 0; i < parameters_.size(); ++i) parameters_[i].tensor.set_data(view_of(weights_, i));
  for (const Parameter& parameter : parameters_) writes_seen_ += parameter.tensor._version();
  if (stage_ == 3) set_memory(weights_, false);
  if (stage_ >= 2 && !is_frozen()) kept_gradient_ = optimizer_zeros();
}

void Bucket::lay_out() {
  const auto decays = [](const Parameter& parameter) { return parameter.shape().size() > 1; };
  std::ranges::stable_partition(parameters_, decays);
  for (const Parameter& parameter : parameters_) {
    offsets_.push_back(size_);
    size_ += round_up(parameter.elements(), kAlignment);
    if (decays(parameter)) decayed_ = size_;
  }
  size_ = round_up(std::max<int64_t>(size_, 1), kAlignment * group_.size());
  updated_ = stage_ == 0 ? Range{0, size_} : share_of(size_, group_.size(), group_.rank());
}

torch::Tensor Bucket::view_of(const torch::Tensor& buffer, size_t index) const {
  const Shape shape = parameters_[index].shape();
  return buffer.narrow(0, offsets_[index], element_count(shape)).view(shape);
}

std::vector<StatePiece> Bucket::pieces(bool only_own_shard) const {
  const Range wanted = only_own_shard ? share_of(size_, group_.size(), group_.rank()) : updated_;
  std::vector<StatePiece> pieces;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    Range place{offsets_[i], offsets_[i]};
    for (const Parameter::Part& part : parameters_[i].parts) {
      place = {place.end, place.end + element_count(part.box.size)};
      int64_t position = std::max(wanted.begin, place.begin);
      const int64_t end = std::min(wanted.end, place.end);
      for (const Box& box : cut_elements(part.box, {position - place.begin, end - place.begin})) {
        const auto view = [&](const torch::Tensor& buffer) {
          if (!buffer.defined()) return buffer;
          return buffer.narrow(0, position - updated_.begin, element_count(box.size)).view(box.size);
        };
        pieces.push_back({part.name,
                          part.whole,
                          box,
                          {view(state_.weights), view(state_.first_moments), view(state_.second_moments)},
                          part.box,
                          {wanted.begin - place.begin, wanted.end - place.begin}});
        position += element_count(box.size);
      }
    }
  }
  return pieces;
}

void Bucket::publish() {
  if (!kept_weights_.is_same(state_.weights)) kept_weights_.copy_(state_.weights);
  share_weights();
}

void Bucket::share_weights() {
  if (stage_ == 1 || stage_ == 2) weights_arriving_ = group_.all_gather(weights_);
}

void Bucket::acquire(bool even_if_held) {
  if (stage_ < 3) return;
  if (acquisitions_++ == 0) {
    set_memory(weights_, true);
    group_.own_shard(weights_).copy_(kept_weights_, /*non_blocking=*/true);
  } else if (even_if_held) {
    await_weights();
  } else {
    return;
  }
  weights_arriving_ = group_.all_gather(weights_);
}

void Bucket::release() {
  if (stage_ < 3 || --acquisitions_ > 0) return;
  await_weights();
  set_memory(weights_, false);
}

void Bucket::keep_changes(bool must) {
  int64_t writes = 0;
  for (const Parameter& parameter : parameters_) writes += parameter.tensor._version();
  if (std::exchange(writes_seen_, writes) == writes && !must && !is_frozen()) return;
  await_weights();
  const torch::Tensor now = updated_part(weights_);
  if (stage_ == 3) kept_weights_.copy_(now, /*non_blocking=*/is_frozen());
  if (state_.weights.is_same(kept_weights_)) return;
  // What is unchanged keeps the bits that its rounded copy lacks.
  const torch::Tensor given = now.to(state_.weights.device());
  state_.weights.copy_(torch::where(state_.weights.to(given.dtype()) == given, state_.weights, given));
}

const torch::Tensor& Bucket::whole_gradient() {
  finish_reducing();  // of a tied parameter's other use
  if (!gradient_.defined()) gradient_ = torch::zeros({size_}, weights_.options().dtype(torch::kFloat));
  return gradient_;
}

torch::Tensor Bucket::gradient_sum(size_t index) { return view_of(whole_gradient(), index); }

bool Bucket::adopt_gradient(const torch::Tensor& term) {
  finish_reducing();
  const bool fits = !gradient_.defined() && term.layout() == torch::kStrided &&
                    term.scalar_type() == torch::kFloat && term.numel() == size_ && term.is_contiguous() &&
                    !term.requires_grad();
  if (fits) gradient_ = term.view(-1);
  return fits;
}

void Bucket::start_reducing() {
  const torch::Tensor& gradient = whole_gradient();
  reducing_ = stage_ == 0 ? group_.all_reduce(gradient) : group_.reduce_scatter(gradient);
}

void Bucket::finish_reducing() {
  if (!reducing_) return;
  std::exchange(reducing_, std::nullopt)->wait();
  if (stage_ < 2) return;
  const torch::Tensor sum = reduced_gradient();
  sum.add_(group_.own_shard(std::exchange(gradient_, {})).to(sum.device()));
}

torch::Tensor Bucket::reduced_gradient() {
  if (stage_ < 2) return updated_part(gradient_);
  if (!kept_gradient_.defined()) kept_gradient_ = torch::zeros_like(state_.first_moments);
  return kept_gradient_;
}

void Bucket::sum_gradient_with(const Group& group) {
  const torch::Tensor on_device = reduced_gradient().to(weights_.device());
  group.all_reduce(on_device).wait();
  reduced_gradient().copy_(on_device);
}

torch::Tensor Bucket::squared_gradient_norm(const Operations& operations, torch::Device device) {
  return operations.squared_norm(stage_ == 0 ? group_.own_shard(gradient_) : reduced_gradient()).to(device);
}

void Bucket::update(const Operations& operations, const OptimizerSpec& spec, const Update& update,
                    const std::set<std::string>& spared) {
  std::vector<std::pair<torch::Tensor, torch::Tensor>> saved;
  for (const auto& [name, whole, box, state, within, share] :
       spared.empty() ? std::vector<StatePiece>() : pieces(false)) {
    if (!spared.contains(name)) continue;
    for (const torch::Tensor& each : {state.weights, state.first_moments, state.second_moments})
      saved.emplace_back(each, each.clone());
  }
  const int64_t decayed = std::clamp<int64_t>(decayed_ - updated_.begin, 0, updated_.size());
  const torch::Device device = state_.weights.device();
  const bool rounds_in_passing =
      saved.empty() && kept_weights_.device() == device && !kept_weights_.is_same(state_.weights);
  operations.adamw(state_, reduced_gradient().to(device), rounds_in_passing ? kept_weights_ : torch::Tensor(),
                   decayed, spec, update);
  for (const auto& [updated, before] : saved) updated.copy_(before);
  rounds_in_passing ? share_weights() : publish();
}

// In a step of one micro-batch the gradients then take the room that the activations leave.
void Bucket::clear_gradient(bool frees) {
  gradient_.reset();
  if (frees && !is_optimizer_offloaded_) kept_gradient_.reset();
  if (kept_gradient_.defined()) kept_gradient_.zero_();
}

Footprint Bucket::footprint() const {
  const auto bytes = [](const torch::Tensor& tensor) { return static_cast<int64_t>(tensor.nbytes()); };
  const int64_t weights = bytes(stage_ == 3 ? kept_weights_ : weights_);
  if (is_frozen()) return {.weights = weights, .on_host = are_weights_offloaded_ ? weights : 0};
  Footprint footprint{weights, (stage_ < 2 ? size_ : updated_.size()) * int64_t{sizeof(float)},
                      bytes(state_.weights) * (kept_weights_.is_same(state_.weights) ? 2 : 3)};
  if (is_optimizer_offloaded_)
    footprint.on_host += footprint.optimizer + (stage_ >= 2 ? footprint.gradients : 0);
  if (are_weights_offloaded_) footprint.on_host += footprint.weights;
  return footprint;
}

}  // namespace deepscale
