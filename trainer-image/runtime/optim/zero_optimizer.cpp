#include "trainer-image/runtime/optim/zero_optimizer.h"

#include <algorithm>

#include "lib/base/error.h"

namespace deepscale {
namespace {

constexpr int64_t kBucketElements = 1 << 23;
// From stage 2 each of these holds a whole bucket's gradient.
constexpr size_t kMostReductionsUnderWay = 2;

struct Use {
  Parameter parameter;
  std::vector<size_t> blocks;
};

/// Each parameter once, in the order of first use.
std::vector<Use> uses_in(const std::vector<Block>& blocks) {
  std::vector<Use> uses;
  std::map<const void*, size_t> places;
  for (size_t block = 0; block < blocks.size(); ++block) {
    for (const Parameter& parameter : blocks[block].parameters) {
      const auto [place, is_new] = places.try_emplace(parameter.tensor.unsafeGetTensorImpl(), uses.size());
      if (is_new) uses.push_back({parameter});
      std::vector<size_t>& users = uses[place->second].blocks;
      if (users.empty() || users.back() != block) users.push_back(block);
    }
  }
  return uses;
}

torch::ScalarType compute_type_for(const TrainingOptions& options, torch::Device device) {
  const Precision precision =
      options.precision.value_or(device.is_cuda() ? Precision::kBf16 : Precision::kFp32);
  return precision == Precision::kFp32   ? torch::kFloat
         : precision == Precision::kBf16 ? torch::kBFloat16
                                         : torch::kHalf;
}

}  // namespace

ZeroOptimizer::ZeroOptimizer(const std::vector<Block>& blocks, Mesh mesh, const TrainingOptions& options,
                             MemoryOptimizer& memory, const std::vector<torch::Tensor>& tied)
    : mesh_(std::move(mesh)),
      spec_(options.optimizer),
      stage_(options.zero.stage),
      type_(compute_type_for(options, mesh_.device())),
      by_block_(blocks.size()) {
  if (stage_ < 0 || stage_ > 3 || (options.zero.offload_parameters && stage_ < 3)) {
    throw InputError("zero.stage must be from 0 to 3, and 3 to offload parameters");
  }
  std::vector<Use> uses = uses_in(blocks);
  // Each tied parameter gets a bucket of its own, in one order, so that both stages cut and pair them alike.
  for (const torch::Tensor& tensor : tied) {
    const auto use =
        std::ranges::find_if(uses, [&](const Use& each) { return each.parameter.tensor.is_same(tensor); });
    if (use == uses.end()) continue;
    add_bucket({use->parameter}, use->blocks, true, memory);
    uses.erase(use);
  }
  const auto kind = [](const Use& use) {
    return std::tuple(use.blocks, use.parameter.is_frozen(), use.parameter.copies);
  };
  std::ranges::stable_sort(uses, {}, kind);
  std::vector<Parameter> filling;
  int64_t filled = 0;
  for (size_t i = 0; i < uses.size(); ++i) {
    filling.push_back(uses[i].parameter);
    filled += uses[i].parameter.elements();
    if (filled < kBucketElements && i + 1 < uses.size() && kind(uses[i + 1]) == kind(uses[i])) continue;
    add_bucket(std::exchange(filling, {}), uses[i].blocks, false, memory);
    filled = 0;
  }
  for (const Block& block : blocks) {
    for (const torch::Tensor& buffer : block.buffers) {
      buffer.set_data(
          buffer.to(mesh_.device(), buffer.is_floating_point() ? type_ : buffer.scalar_type()).contiguous());
      mesh_.stage.broadcast(buffer.detach()).wait();
    }
  }
  publish();
}

void ZeroOptimizer::add_bucket(std::vector<Parameter> parameters, const std::vector<size_t>& blocks,
                               bool is_tied, MemoryOptimizer& memory) {
  using Copies = Parameter::Copies;
  const Parameter& first = parameters.front();
  const Group& group = first.copies == Copies::kAll            ? mesh_.stage
                       : first.copies == Copies::kDataParallel ? mesh_.data
                       : first.copies == Copies::kSameExpert   ? mesh_.same_expert
                                                               : mesh_.same_whole_expert;
  if (is_tied && first.tensor.numel() > 0) {
    first.tensor.set_data(first.tensor.to(mesh_.device()).contiguous());
    mesh_.ends.broadcast(first.tensor.detach()).wait();
  }
  std::deque<Entry>& kind = first.is_frozen() ? frozen_ : entries_;
  Entry& entry = kind.emplace_back(Bucket(std::move(parameters), group, stage_, type_, memory), kind.size(),
                                   blocks.front(), is_tied);
  for (const size_t block : blocks) by_block_[block].push_back(&entry);
  for (size_t i = 0; i < entry.bucket.parameters().size(); ++i) {
    const auto admit = [this, &entry, i] {
      if (before_term_) before_term_(entry, i);
      if (has_had_last_pass_) throw InputError("a backward pass came after the step's last");
    };
    const auto sum = [admit, &entry, i] {
      admit();
      return entry.bucket.gradient_sum(i);
    };
    const auto adopt = [admit, &entry](const torch::Tensor& term) {
      admit();
      return entry.bucket.adopt_gradient(term);
    };
    const auto when_complete = [this, &entry] {
      ++entry.arrived;
      after_gradient_ ? after_gradient_(entry) : reduce_those_ready(false);
    };
    collectors_.emplace_back(entry.bucket.parameters()[i].tensor, sum, when_complete, adopt);
  }
  const Footprint added = entry.bucket.footprint();
  Footprint& bytes = statistics_.bytes;
  bytes = {bytes.weights + added.weights, bytes.gradients + added.gradients,
           bytes.optimizer + added.optimizer, bytes.on_host + added.on_host};
  ++statistics_.buckets;
}

void ZeroOptimizer::backward(const torch::Tensor& loss, bool is_last) {
  if (by_block_.size() != 1 || stage_ == 3) {
    throw InputError("ZeroOptimizer::backward is for one block and stages 0 to 2. Use a DistributedTrainer");
  }
  with_gradients(0, is_last, [&] { loss.backward(); });
}

double ZeroOptimizer::step(double learning_rate) {
  const double squares = mesh_.everyone.sum(finish_gradients());
  apply(learning_rate, std::sqrt(squares), 1);
  return std::sqrt(squares);
}

void ZeroOptimizer::acquire(size_t block, bool even_if_held) {
  for (Entry* entry : by_block_[block]) entry->bucket.acquire(even_if_held);
  if (stage_ == 3)
    statistics_.most_blocks_gathered = std::max(statistics_.most_blocks_gathered, ++blocks_gathered_);
}

void ZeroOptimizer::await_weights(size_t block) {
  for (Entry* entry : by_block_[block]) entry->bucket.await_weights();
}

void ZeroOptimizer::release(size_t block) {
  for (Entry* entry : by_block_[block]) entry->bucket.release();
  if (stage_ == 3) --blocks_gathered_;
}

void ZeroOptimizer::with_parameters(size_t block, std::optional<size_t> next,
                                    const std::function<void()>& work) {
  if (std::exchange(prefetched_, next) != block) acquire(block);
  await_weights(block);
  if (next) acquire(*next);
  work();
  release(block);
}

void ZeroOptimizer::with_gradients(size_t block, bool is_last, const std::function<void()>& backward_pass) {
  for (Entry* entry : by_block_[block]) {
    if (entry->bucket.is_frozen()) continue;
    entry->arrived = 0;
    // Below stage 2 the whole gradient stays, so once in a step is enough.
    if (stage_ >= 2 || (is_last && entry->first_block == block)) to_reduce_.push_back(entry);
  }
  backward_pass();
  reduce_those_ready(true);
  has_had_last_pass_ = is_last && block == 0;
}

// The order is fixed, so the collectives pair up even where a rank has no gradient for some parameter.
void ZeroOptimizer::reduce_those_ready(bool is_block_done) {
  for (; !to_reduce_.empty(); to_reduce_.pop_back()) {
    Entry* entry = to_reduce_.back();
    if (!is_block_done && entry->arrived < entry->bucket.parameters().size()) return;
    start_reducing(*entry);
  }
}

void ZeroOptimizer::start_reducing(Entry& entry) {
  for (; stage_ >= 2 && reducing_.size() >= kMostReductionsUnderWay; reducing_.pop_front()) {
    reducing_.front()->bucket.finish_reducing();
  }
  if (watch_) watch_(entry.bucket.whole_gradient());
  entry.bucket.start_reducing();
  reducing_.push_back(&entry);
}

double ZeroOptimizer::finish_gradients() {
  if (!std::exchange(has_had_last_pass_, false)) {
    for (Entry& entry : entries_) to_reduce_.push_back(&entry);
    reduce_those_ready(true);
  }
  for (Entry* entry : std::exchange(reducing_, {})) entry->bucket.finish_reducing();
  torch::Tensor squares = torch::zeros({}, torch::dtype(torch::kDouble).device(mesh_.device()));
  for (Entry& entry : entries_) {
    if (entry.is_tied) entry.bucket.sum_gradient_with(mesh_.ends);
    if (is_counted_here(entry))
      squares += entry.bucket.squared_gradient_norm(mesh_.operations, mesh_.device());
  }
  return squares.item<double>();
}

void ZeroOptimizer::apply(double learning_rate, double norm, double loss_scale) {
  if (std::isfinite(norm)) {
    const Update update{++statistics_.updates, learning_rate, gradient_divisor(spec_, norm, loss_scale)};
    for (Entry& entry : entries_) entry.bucket.update(mesh_.operations, spec_, update, spared_);
  }
  discard_gradients();
  for (Entry& entry : entries_) entry.bucket.await_weights();
}

void ZeroOptimizer::discard_gradients() {
  for (Entry& entry : entries_) entry.bucket.clear_gradient(frees_gradients_);
  spared_.clear();
}

void ZeroOptimizer::free_gradients_between_steps() {
  frees_gradients_ = true;
  discard_gradients();
}

std::vector<StatePiece> ZeroOptimizer::pieces_to_fill() const {
  std::vector<StatePiece> pieces = stores_frozen_ ? frozen_pieces() : std::vector<StatePiece>();
  for (const Entry& entry : entries_)
    std::ranges::move(entry.bucket.pieces(false), std::back_inserter(pieces));
  return pieces;
}

std::vector<StatePiece> ZeroOptimizer::frozen_pieces() const {
  std::vector<StatePiece> pieces;
  for (const Entry& entry : frozen_)
    std::ranges::move(entry.bucket.pieces(false), std::back_inserter(pieces));
  return pieces;
}

std::vector<StatePiece> ZeroOptimizer::pieces_to_store() const {
  std::vector<StatePiece> pieces;
  const auto add = [&](const Entry& entry) {
    if (is_counted_here(entry)) std::ranges::move(entry.bucket.pieces(true), std::back_inserter(pieces));
  };
  std::ranges::for_each(entries_, add);
  if (stores_frozen_) std::ranges::for_each(frozen_, add);
  return pieces;
}

void ZeroOptimizer::publish() {
  for (Entry& entry : entries_) {
    entry.bucket.publish();
    entry.bucket.await_weights();
  }
}

std::map<std::string, torch::Tensor> ZeroOptimizer::gathered_parameters() {
  std::map<std::string, torch::Tensor> copies;
  const auto copy = [&](Entry& entry) {
    entry.bucket.acquire();
    entry.bucket.await_weights();
    for (const Parameter& parameter : entry.bucket.parameters()) {
      const torch::Tensor all =
          parameter.tensor.detach().to(torch::kCPU, torch::kFloat, false, /*copy=*/true).flatten();
      int64_t used = 0;
      for (const auto& [name, whole, box] : parameter.parts) {
        copies[name] = all.narrow(0, used, element_count(box.size)).view(box.size);
        used += element_count(box.size);
      }
    }
    entry.bucket.release();
  };
  std::ranges::for_each(entries_, copy);
  std::ranges::for_each(frozen_, copy);
  return copies;
}

}  // namespace deepscale
