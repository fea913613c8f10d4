// Chooses a kernel for attention. A GPU's libraries have one for each size, which they may first have to
// compile. So those are not tried at start-up on small heads, but at first use, on heads like the model's
// own.

#include <torch/csrc/autograd/autograd.h>

#include <iostream>
#include <map>
#include <mutex>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "trainer-image/runtime/device/repeatable.h"
#include "trainer-image/runtime/ops/attention_kernels.h"
#include "trainer-image/runtime/ops/fused.h"
#include "trainer-image/runtime/ops/trial.h"

namespace deepscale::fused {
namespace {

/// The gradients of the queries, the keys and the values, and then the output.
Results both_passes(const Attention& attention, const Heads& heads, const AttentionSpec& spec,
                    const Tensor& output_gradient) {
  Results inputs = {heads.queries, heads.keys, heads.values};
  for (Tensor& input : inputs) input = input.detach().requires_grad_();
  const Tensor output = attention({inputs[0], inputs[1], inputs[2]}, spec);
  Results results = torch::autograd::grad({output}, inputs, {output_gradient});
  results.push_back(output.detach());
  return results;
}

/// A kernel's own mask cannot be known. It must disturb the output as much as its rate says, and since the
/// output is linear in the values, their gradient shows whether the backward pass had the same mask.
std::optional<std::string> fault_in_dropout(const Results& found, const Tensor& undisturbed,
                                            const Tensor& values, const Tensor& output_gradient, double rate,
                                            torch::ScalarType type) {
  const auto squares = [](const Tensor& heads) { return heads.square().sum(3); };
  const double noise = (squares(found[3] - undisturbed) / squares(undisturbed)).mean().item<double>();
  if (const double ratio = noise / (rate / (1 - rate)); !(ratio > 1 / 3.0 && ratio < 3))
    return "its dropout has another rate";
  const auto by_channel = [](const Tensor& a, const Tensor& b) { return (a * b).sum({0, 1, 2}); };
  if (differs({by_channel(found[2], values)}, {by_channel(found[3], output_gradient)}, type))
    return "its two passes drop different weights";
  return std::nullopt;
}

/// Heads do not affect each other, so the first and the last are held against the blockwise form, which the
/// start-up check has held against the plain one. That itself would need the matrix of all scores.
std::optional<std::string> fault_of(const Attention& attention, const Heads& like, AttentionSpec spec) {
  const torch::AutoGradMode mode(true);
  const RepeatableAlgorithms repeatable(like.keys.device());
  const at::Generator generator = trial_generator(like.keys.device());
  const auto random = [&](const Tensor& each) {
    return torch::empty_strided(each.sizes(), each.strides(), each.options()).normal_(0, 1, generator);
  };
  const Heads heads{random(like.queries), random(like.keys), random(like.values)};
  const Tensor gradient = empty_heads(heads.queries, heads.values.size(3)).normal_(0, 1, generator);
  const Tensor positions = spec.records ? trial_positions(like.keys.size(0), like.keys.size(2)) : Tensor();
  spec = {1 / std::sqrt(double(like.keys.size(3))),
          spec.window,
          {spec.dropout.rate},
          find_records(positions, like.keys.device(), like.first_query())};
  const Results all = both_passes(attention, heads, spec, gradient);
  if (!are_same_bits(all, both_passes(attention, heads, spec, gradient))) return kDoesNotRepeat;

  for (const bool is_last : {false, true}) {
    const auto corner = [&](const Tensor& each) {
      const int64_t sharing = each.size(1) / heads.keys.size(1);
      return each.narrow(0, is_last ? -1 : 0, 1).narrow(1, is_last ? -sharing : 0, sharing).to(torch::kFloat);
    };
    const Heads own{corner(heads.queries), corner(heads.keys), corner(heads.values)};
    const Records records =
        spec.records ? find_records(positions.narrow(0, is_last ? -1 : 0, 1), like.keys.device()) : Records();
    const Results wanted =
        both_passes(blockwise_attention, own, {spec.scale, spec.window, {}, records}, corner(gradient));
    Results found;
    std::ranges::transform(all, std::back_inserter(found), corner);
    const auto type = like.keys.scalar_type();
    if (spec.dropout.rate == 0) {
      if (differs(found, wanted, type)) return kDiffers;
    } else if (auto fault = fault_in_dropout(found, wanted[3], own.values, corner(gradient),
                                             spec.dropout.rate, type)) {
      return fault;
    }
  }
  return std::nullopt;
}

/// The choices are kept for the life of the process, as LibTorch keeps its own plans.
const Attention& attention_for(const Heads& heads, const AttentionSpec& spec) {
  static std::mutex mutex;
  static auto& chosen = *new std::map<std::pair<std::vector<int64_t>, double>, Attention>;  // outlives CUDA
  std::vector<int64_t> key = {heads.keys.get_device(), int64_t(heads.keys.scalar_type()), spec.window,
                              spec.records ? 1 : 0};
  for (const Tensor& each : {heads.queries, heads.keys, heads.values}) {
    key.insert(key.end(), each.sizes().begin(), each.sizes().end());
    key.insert(key.end(), each.strides().begin(), each.strides().end());
    key.push_back(each.storage_offset());
  }
  const std::scoped_lock lock(mutex);
  Attention& attention = chosen[{key, spec.dropout.rate}];
  if (attention) return attention;
  const AttentionChoice choice = choose_attention(gpu_attention_kernels(), heads, spec);
  for (const std::string& failure : choice.failed) {
    std::cerr << formatted("warning: on {} attention through {} fails its check, so it runs through {}\n",
                           heads.keys.device().str(), failure, choice.name);
  }
  if (!choice.unsupported.empty())
    std::cerr << formatted("attention runs through {}, not {}\n", choice.name,
                           join(choice.unsupported, " or "));
  return attention = choice.attention;
}

}  // namespace

std::span<const AttentionKernel> gpu_attention_kernels() {
  static constexpr std::array kKernels = {
#ifdef DEEPSCALE_CUDA
      AttentionKernel{"cuDNN", plan_cudnn_attention},
#endif
      AttentionKernel{"FlashAttention", plan_flash_attention}};
  return kKernels;
}

AttentionChoice choose_attention(std::span<const AttentionKernel> candidates, const Heads& heads,
                                 const AttentionSpec& spec) {
  AttentionChoice choice;
  for (const auto& [name, plan] : candidates) {
    const auto note = [&](std::vector<std::string>& list, const std::string& cause) {
      list.push_back(formatted("{} ({})", name, cause));
    };
    try {
      const Attention attention = plan(heads, spec);
      if (const auto fault = fault_of(attention, heads, spec)) {
        note(choice.failed, *fault);
        continue;
      }
      choice.name = name;
      choice.attention = attention;
      break;
    } catch (const c10::OutOfMemoryError&) {
      throw;  // the choice decides the bits, so it must not depend on what memory happens to be free
    } catch (const c10::NotImplementedError& error) {
      note(choice.unsupported, error.what_without_backtrace());
    } catch (const c10::Error& error) {
      note(choice.failed, error.what_without_backtrace());
    } catch (const std::exception& error) {
      note(choice.failed, error.what());
    }
  }
  return choice;
}

Tensor attention(const Heads& heads, const AttentionSpec& spec) {
  if (heads.keys.scalar_type() == torch::kFloat) return blockwise_attention(heads, spec);
  if (!heads.keys.is_cpu()) return attention_for(heads, spec)(heads, spec);
  // ATen's kernel can use a CPU's instructions for 16 bits. For all else it makes a matrix of all positions.
  const bool suits_aten = spec.window == 0 && spec.dropout.rate == 0 && !spec.records &&
                          heads.first_query() == 0 && heads.keys.size(3) == heads.values.size(3);
  return suits_aten ? plain_operations().attention(heads, spec) : blockwise_attention(heads, spec);
}

}  // namespace deepscale::fused
