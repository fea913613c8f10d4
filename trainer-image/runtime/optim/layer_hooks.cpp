#include "trainer-image/runtime/optim/layer_hooks.h"

#include <ATen/SequenceNumber.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "lib/base/error.h"
#include "lib/base/format.h"

namespace deepscale {
namespace {

using GraphNode = torch::autograd::Node;

struct BeforeNode : torch::autograd::FunctionPreHook {
  explicit BeforeNode(std::function<void()> call) : call(std::move(call)) {}

  torch::autograd::variable_list operator()(const torch::autograd::variable_list& gradients) override {
    call();
    return gradients;
  }

  std::function<void()> call;
};

/// Those that a backward pass from `output` will run, in the order in which they were made.
std::vector<GraphNode*> nodes_behind(const torch::Tensor& output) {
  if (!output.defined() || !output.grad_fn()) return {};
  std::vector<GraphNode*> nodes = {output.grad_fn().get()};
  std::unordered_set<GraphNode*> seen = {nodes.front(), nullptr};
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const torch::autograd::Edge& edge : nodes[i]->next_edges()) {
      if (seen.insert(edge.function.get()).second) nodes.push_back(edge.function.get());
    }
  }
  std::ranges::sort(nodes, {}, &GraphNode::sequence_nr);
  return nodes;
}

}  // namespace

LayerHooks::LayerHooks(ZeroOptimizer& optimizer, HostGroup stage)
    : optimizer_(optimizer),
      stage_(std::move(stage)),
      stride_(std::ssize(optimizer.entries_) + 1),
      calls_{std::bind_front(&LayerHooks::agree, this), std::bind_front(&LayerHooks::make, this)} {
  optimizer_.before_term_ = std::bind_front(&LayerHooks::before_term, this);
  optimizer_.after_gradient_ = std::bind_front(&LayerHooks::after_gradient, this);
}

LayerHooks::~LayerHooks() {
  optimizer_.before_term_ = nullptr;
  optimizer_.after_gradient_ = nullptr;
}

void LayerHooks::hold(size_t blocks) {
  for (size_t block = 0; block < blocks; ++block) {
    fetch(block);
    optimizer_.await_weights(block);
  }
}

void LayerHooks::let_go(size_t blocks, bool must_keep_changes) {
  for (size_t block = 0; block < blocks; ++block) {
    keep_changes(block, must_keep_changes);
    optimizer_.release(block);
  }
}

void LayerHooks::keep_changes(size_t block, bool must) {
  for (Entry* entry : optimizer_.by_block_[block]) entry->bucket.keep_changes(must);
}

void LayerHooks::forward(bool is_training, const std::function<void()>& pass) {
  order_ = is_training ? &training_order_ : &evaluation_order_;
  passes_.emplace_back();
  pass();
  for (Call& call : passes_.back()) call.end = std::min(call.end, at::sequence_number::peek());
  if (!is_training) passes_.pop_back();
  end_pass();
}

void LayerHooks::backward(const torch::Tensor& output, bool is_last, const std::function<void()>& pass) {
  order_ = &backward_order_;
  is_last_pass_ = is_last;
  hook_calls(output, passes_.front());
  passes_.pop_front();
  for (Entry& entry : optimizer_.entries_) {
    entry.arrived = 0;
    if (optimizer_.stage_ < 2 && is_last) optimizer_.to_reduce_.push_back(&entry);
  }
  pass();
  entered_.clear();
  while (!unreduced_.empty()) reduce(optimizer_.entries_[*unreduced_.rbegin()]);
  optimizer_.reduce_those_ready(true);
  optimizer_.has_had_last_pass_ = is_last;
  end_pass();
}

void LayerHooks::end_pass() {
  while (!gathered_.empty()) drop(*gathered_.begin());
  if (optimizer_.stage_ >= (order_ == &backward_order_ ? 2 : 3)) order_->finish(calls_);
  order_ = nullptr;
}

void LayerHooks::enter(size_t block) {
  if (order_ == &backward_order_) {  // the module recomputes
    const auto node = torch::autograd::get_current_node();
    const uint64_t number = node ? node->sequence_nr() : 0;
    return arrive_at(number, block, number);
  }
  passes_.back().push_back({block, at::sequence_number::peek()});
  need(block);
}

void LayerHooks::leave(size_t block) {
  if (order_ == &backward_order_) return;
  const auto is_open = [&](const Call& call) { return call.block == block && call.end == UINT64_MAX; };
  const auto latest_first = std::views::reverse(passes_.back());
  if (const auto call = std::ranges::find_if(latest_first, is_open); call != latest_first.end())
    call->end = at::sequence_number::peek();
  if (std::ranges::none_of(latest_first, is_open)) drop(block);
}

// Hooks on a layer's outputs would miss what it leaves elsewhere, such as a router's loss.
void LayerHooks::hook_calls(const torch::Tensor& output, const std::vector<Call>& calls) {
  if (calls.empty()) return;
  const std::vector<GraphNode*> nodes = nodes_behind(output);
  for (const Call& call : calls) {
    const auto after = std::ranges::lower_bound(nodes, call.end, {}, &GraphNode::sequence_nr);
    if (after == nodes.begin() || (*std::prev(after))->sequence_nr() < call.begin) continue;
    GraphNode& first = **std::prev(after);
    first.add_pre_hook(
        std::make_unique<BeforeNode>([self = std::weak_ptr(self_), call, node = first.sequence_nr()] {
          if (const auto hooks = self.lock(); hooks && (*hooks)->is_in_pass())
            (*hooks)->arrive_at(node, call.block, call.begin);
        }));
  }
}

void LayerHooks::arrive_at(uint64_t node, size_t block, uint64_t until) {
  uint64_t& own = entered_.try_emplace(block, until).first->second;
  own = std::min(own, until);
  for (const auto& [other, last_node] : std::map(entered_)) {
    if (last_node <= node) continue;
    entered_.erase(other);
    drop(other);
    for (Entry* entry : optimizer_.by_block_[other]) {
      if (!entry->bucket.is_frozen()) reduce(*entry);
    }
  }
  need(block);
}

void LayerHooks::before_term(Entry& entry, size_t index) {
  const Parameter& parameter = entry.bucket.parameters()[index];
  const std::string& name = parameter.parts.front().name;
  if (order_ != &backward_order_) {
    throw InputError(formatted(
        "{} got a gradient outside of a step. The trainer makes the backward pass, so call only train_step",
        name));
  }
  if (optimizer_.stage_ >= 2) {
    unreduced_.insert(entry.number);
  } else if (is_last_pass_ && entry.number >= optimizer_.to_reduce_.size()) {
    throw InputError(
        formatted("{} got a gradient after the ranks had summed it. Give torch.utils.checkpoint "
                  "use_reentrant=False, or use ZeRO stage 2",
                  name));
  }
  used_.insert(parameter.tensor.unsafeGetTensorImpl());
}

void LayerHooks::after_gradient(Entry& entry) {
  if (optimizer_.stage_ < 2) return optimizer_.reduce_those_ready(false);
  if (entry.arrived == entry.bucket.parameters().size()) reduce(entry);
}

void LayerHooks::need(size_t block) {
  if (optimizer_.stage_ < 3 || gathered_.contains(block)) return;
  awaited_ = block;
  order_->reach(gather_of(block), calls_);
}

void LayerHooks::drop(size_t block) {
  if (gathered_.erase(block) == 0) return;
  if (order_ != &backward_order_) keep_changes(block, false);
  optimizer_.release(block);
}

void LayerHooks::reduce(Entry& entry) {
  if (unreduced_.contains(entry.number))
    order_->reach(static_cast<Collective>(entry.first_block * stride_ + entry.number), calls_);
}

// Of what is needed, that comes first which a pass meets first if it runs through the layers in order.
std::optional<LayerHooks::Collective> LayerHooks::agree(std::optional<Collective> needed) const {
  const double sign = order_ == &backward_order_ ? 1 : -1;
  double first = 0;
  optimizer_.mesh_.world->waits().time(
      [&] { first = stage_.max(needed ? sign * static_cast<double>(*needed) : -INFINITY); });
  return std::isinf(first) ? std::nullopt : std::optional(static_cast<Collective>(sign * first));
}

void LayerHooks::make(Collective collective, std::span<const Collective> upcoming) {
  const auto is_gather = [&](Collective each) { return each % stride_ == stride_ - 1; };
  if (!is_gather(collective)) {
    unreduced_.erase(collective % stride_);
    return optimizer_.start_reducing(optimizer_.entries_[collective % stride_]);
  }
  const size_t block = collective / stride_;
  if (std::exchange(prefetched_, std::nullopt) != block) fetch(block);
  optimizer_.await_weights(block);
  if (block == awaited_) {
    gathered_.insert(std::exchange(awaited_, 0));
  } else {
    optimizer_.release(block);
  }
  if (const auto next = std::ranges::find_if(upcoming, is_gather); next != upcoming.end())
    fetch(prefetched_.emplace(*next / stride_));
}

void LayerHooks::fetch(size_t block) { optimizer_.acquire(block, /*even_if_held=*/true); }

}  // namespace deepscale
