#include "trainer-image/runtime/ops/trial.h"

#include <torch/csrc/autograd/autograd.h>

#include "lib/training/loss_chunk.h"
#include "trainer-image/runtime/ops/vocabulary.h"

namespace deepscale {

bool differs(const Results& found, const Results& wanted, torch::ScalarType type) {
  const double tolerance = type == torch::kFloat ? 1e-4 : type == torch::kHalf ? 4e-3 : 3e-2;
  Results verdicts;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (found[i].sizes() != wanted[i].sizes()) return true;
    const torch::Tensor error = found[i] - wanted[i];
    verdicts.push_back(error.abs().max() <= tolerance * wanted[i].abs().max());
    verdicts.push_back(error.square().sum() <= tolerance * tolerance * wanted[i].square().sum());
  }
  return !torch::stack(verdicts).all().item<bool>();
}

bool are_same_bits(const Results& first, const Results& second) {
  return std::ranges::equal(first, second, [](const auto& a, const auto& b) { return a.equal(b); });
}

at::Generator trial_generator(torch::Device device) {
  at::Generator generator = at::globalContext().defaultGenerator(device).clone();
  generator.set_current_seed(1);
  return generator;
}

torch::Tensor trial_positions(int64_t batch, int64_t length) {
  torch::Tensor positions = torch::empty({batch, length}, torch::kLong);
  auto* next = positions.data_ptr<int64_t>();
  for (int64_t sample = 0; sample < batch; ++sample) {
    for (int64_t done = 0, size = length / (2 + sample) + 1; done < length;
         size = done == size ? 1 : 3 * size) {
      for (int64_t position = 0; position < size && done < length; ++done) *next++ = position++;
    }
  }
  return positions;
}

Trial::Trial(const Operations& operations, torch::Device device, const TrialSizes& sizes,
             torch::ScalarType rounding, torch::ScalarType type)
    : operations_(operations),
      device_(device),
      sizes_(sizes),
      rounding_(rounding),
      type_(type),
      generator_(trial_generator(device)) {}

torch::Tensor Trial::random(torch::IntArrayRef shape, double deviation) {
  return torch::empty(shape, device_).normal_(0, deviation, generator_).to(rounding_).to(torch::kFloat);
}

torch::Tensor Trial::input(torch::IntArrayRef shape, double deviation) {
  return inputs_.emplace_back(random(shape, deviation).to(type_).requires_grad_());
}

torch::Tensor Trial::parameter(torch::IntArrayRef shape, double deviation) {
  torch::Tensor tensor = random(shape, deviation).to(type_).requires_grad_();
  const torch::Tensor sum = results_.emplace_back(random(shape, 0.1));
  collectors_.emplace_back(tensor, [sum] { return sum.alias(); }, [] {});
  return tensor;
}

Weights Trial::weights(int64_t inputs, int64_t outputs, bool is_like_gpt2) {
  const double deviation = 1 / std::sqrt(static_cast<double>(inputs));
  if (!is_like_gpt2) return {parameter({outputs, inputs}, deviation)};
  return {parameter({inputs, outputs}, deviation), parameter({outputs}), true};
}

Adapter Trial::adapter(int64_t inputs, Range outputs, double dropout_rate, int64_t experts) {
  constexpr int64_t kRank = 8;
  return {weights(inputs, experts * kRank, false).weight,
          weights(kRank, experts * outputs.size(), false).weight,
          outputs.begin,
          0.5,
          {dropout_rate, static_cast<uint32_t>(outputs.begin), {3, 5, 7}, {8, 19}}};
}

Weights Trial::adapted_weights(int64_t inputs, int64_t outputs, double dropout_rate) {
  return {random({outputs, inputs}, 1 / std::sqrt(static_cast<double>(inputs))).to(type_),
          random({outputs}).to(type_),
          false,
          {adapter(inputs, {0, outputs / 3}, dropout_rate),
           adapter(inputs, {outputs / 3 + 1, outputs}, dropout_rate)}};
}

Angles Trial::angles(bool is_adjacent) {
  const torch::Tensor turns = random({sizes_.length, sizes_.pairs});
  return {turns.cos(), turns.sin(), is_adjacent};
}

void Trial::finish(const Results& outputs, Results gradients) {
  for (size_t i = gradients.size(); i < outputs.size(); ++i)
    gradients.push_back(random(outputs[i].sizes()).to(outputs[i].dtype()));
  torch::autograd::backward(outputs, gradients);
  for (const torch::Tensor& each : outputs) results_.push_back(each.detach());
  for (const torch::Tensor& each : std::exchange(inputs_, {})) results_.push_back(each.grad());
  collectors_.clear();
}

Results Trial::linear() {
  for (const bool is_like_gpt2 : {false, true}) {
    const torch::Tensor rows = input({sizes_.batch, sizes_.length, sizes_.hidden});
    finish({operations_.linear(rows, weights(sizes_.hidden, sizes_.intermediate, is_like_gpt2))});
  }
  for (const double rate : {0.0, 0.3}) {
    const torch::Tensor rows = input({sizes_.batch, sizes_.length, sizes_.hidden});
    finish({operations_.linear(rows, adapted_weights(sizes_.hidden, sizes_.intermediate, rate))});
  }
  return results_;
}

// Half of the lookups are of row 1, and those of the padding row 0 come before them.
Results Trial::embedding() {
  const torch::Tensor spread =
      random({3 * sizes_.batch, sizes_.length}, sizes_.vocabulary / 4.0).to(torch::kLong);
  const torch::Tensor rows = torch::where(spread < 0, 1, spread % sizes_.vocabulary * (spread % 7 != 0));
  finish({operations_.embedding(parameter({sizes_.vocabulary, sizes_.hidden}), rows, 0)});
  return results_;
}

Results Trial::norm() {
  const Shape shape = {sizes_.batch, sizes_.length, sizes_.hidden};
  for (const bool has_bias : {false, true}) {
    for (const bool adds : {false, true}) {
      const Weights own{parameter({sizes_.hidden}), has_bias ? parameter({sizes_.hidden}) : torch::Tensor()};
      const torch::Tensor stream = input(shape) + 1;
      const Normed normed =
          operations_.norm(stream, adds ? input(shape) : torch::Tensor(), own, {1e-2, adds ? 1.0 : 0.0});
      finish(adds == has_bias ? Results{normed.stream, normed.output} : Results{normed.output});
    }
  }
  return results_;
}

Results Trial::dropout() {
  finish({operations_.dropout(input({sizes_.batch, sizes_.length, sizes_.hidden}),
                              {0.3, 0xFFFFFFFE, {3, 5, 7}})});
  return results_;
}

Results Trial::rotate() {
  for (const bool is_adjacent : {false, true}) {
    const torch::Tensor heads = input({sizes_.batch, sizes_.length, sizes_.heads, sizes_.head_size});
    finish({operations_.rotate(heads.transpose(1, 2), angles(is_adjacent))});
  }
  return results_;
}

Results Trial::rotate_heads() {
  for (const bool is_by_head : {false, true}) {
    const HeadLayout layout{sizes_.heads, is_by_head ? sizes_.heads : sizes_.key_value_heads,
                            sizes_.head_size, is_by_head};
    const torch::Tensor joined =
        input({sizes_.batch, sizes_.length, (layout.heads + 2 * layout.key_value_heads) * layout.size});
    const Heads heads = operations_.rotate_heads(joined, layout, angles(false));
    finish({heads.queries, heads.keys, heads.values});
  }
  return results_;
}

Results Trial::activated_linear() {
  for (const Activation activation :
       {Activation::kSilu, Activation::kRelu, Activation::kGelu, Activation::kTanhGelu}) {
    for (const bool is_gated : {false, true}) {
      const torch::Tensor inner =
          input({sizes_.batch, sizes_.length, sizes_.intermediate * (is_gated ? 2 : 1)}, 2);
      finish({operations_.activated_linear(inner, activation,
                                           weights(sizes_.intermediate, sizes_.hidden, !is_gated))});
    }
  }
  const torch::Tensor inner = input({sizes_.batch, sizes_.length, 2 * sizes_.intermediate}, 2);
  finish({operations_.activated_linear(inner, Activation::kSilu,
                                       adapted_weights(sizes_.intermediate, sizes_.hidden, 0.3))});
  return results_;
}

// The experts' shares are uneven, and the second gets no row.
Results Trial::experts() {
  const int64_t count = sizes_.experts;
  const int64_t rows = sizes_.batch * sizes_.length;
  const torch::Tensor shares = torch::arange(count, device_).clamp_min(1).square() + 1;
  const torch::Tensor ends = (shares * rows).floor_divide(shares.max()).to(torch::kInt);
  for (const bool has_adapters : {false, true}) {
    ExpertWeights own{weights(sizes_.hidden, count * 2 * sizes_.intermediate, false).weight,
                      weights(sizes_.intermediate, count * sizes_.hidden, false).weight, Activation::kSilu};
    if (has_adapters) {
      own.adapters = {adapter(sizes_.hidden, {0, sizes_.intermediate}, 0, count),
                      adapter(sizes_.hidden, {0, sizes_.intermediate}, 0, count),
                      adapter(sizes_.intermediate, {0, sizes_.hidden}, 0, count)};
    }
    finish({operations_.experts(input({rows, sizes_.hidden}), ends, own)});
  }
  return results_;
}

// A GPU's kernels for 16 bits have a check of their own: see choose_attention.
Results Trial::attention() {
  if (!device_.is_cpu()) type_ = torch::kFloat;
  const double scale = 1 / std::sqrt(static_cast<double>(sizes_.head_size));
  const auto heads = [&](int64_t count, int64_t size) {
    return input({sizes_.batch, sizes_.length, count, size}).transpose(1, 2);
  };
  const Records records = find_records(trial_positions(sizes_.batch, sizes_.length), device_);
  for (const AttentionSpec& spec :
       {AttentionSpec{scale}, AttentionSpec{scale, 5}, AttentionSpec{scale, 0, {}, records},
        AttentionSpec{scale, sizes_.length / 3, {0.3, 7, {3, 5}}, records}}) {
    finish({operations_.attention(
        {heads(sizes_.heads, sizes_.head_size), heads(sizes_.key_value_heads, sizes_.head_size),
         heads(sizes_.key_value_heads, sizes_.head_size - (spec.window == 5 ? 8 : 0))},
        spec)});
  }
  const int64_t first = sizes_.length / 2;
  const Records later = find_records(trial_positions(sizes_.batch, sizes_.length), device_, first);
  finish({operations_.attention(
      {heads(sizes_.heads, sizes_.head_size).slice(2, first), heads(sizes_.key_value_heads, sizes_.head_size),
       heads(sizes_.key_value_heads, sizes_.head_size)},
      {scale, sizes_.length / 3, {0.3, 7, {3, 5}}, later})});
  return results_;
}

Results Trial::head_loss() {
  const int64_t length = tokens_in_loss_chunk(device_.is_cpu()) / 2 + 3;
  const int64_t size = sizes_.vocabulary;
  const torch::Tensor targets = (torch::arange(2 * length, device_) * 101 % (size + 1) - 1).view({2, length});
  const Vocabulary head{weights(sizes_.hidden, size, false).weight, {0, size}};
  const torch::Tensor loss = operations_.head_loss(head, input({2, length, sizes_.hidden}), targets, 0.25);
  finish({loss}, {torch::full_like(loss, 0.25)});
  return results_;
}

Results Trial::squared_norm() { return {operations_.squared_norm(random({sizes_.intermediate * 64}))}; }

Results Trial::adamw() {
  const int64_t count = sizes_.hidden * sizes_.intermediate;
  for (const bool decouples : {true, false}) {
    const AdamState state{random({count}), random({count}), random({count}).square()};
    const torch::Tensor rounded =
        decouples ? torch::zeros({count}, torch::dtype(type_).device(device_)) : torch::Tensor();
    operations_.adamw(state, random({count}), rounded, count - sizes_.hidden,
                      {.eps = 0.01, .decouples_decay = decouples}, {3, 0.5, 2});
    results_.insert(results_.end(), {state.weights, state.first_moments, state.second_moments});
    if (rounded.defined()) results_.push_back(rounded);
  }
  return results_;
}

}  // namespace deepscale
