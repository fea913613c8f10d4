// The fused operations against their plain forms, and what they rest on.

#include <ATen/Parallel.h>
#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>

#include <random>

#include "trainer-image/runtime/device/page_pool.h"
#include "trainer-image/runtime/ops/choice.h"
#include "trainer-image/runtime/ops/kernels/launch.h"

namespace deepscale {
namespace {

using Names = std::vector<std::string>;

TEST(Operations, AllFusedFormsAgreeWithThePlainOnesOnAnyNumberOfThreads) {
  const int threads = at::get_num_threads();
  for (const int count : {1, 4}) {
    at::set_num_threads(count);
    Operations operations = fused_operations();
    EXPECT_EQ(replace_differing(operations, torch::kCPU), Names{});
  }
  at::set_num_threads(threads);
}

TEST(Operations, OneThatDiffersInItsGradientVariesOrThrowsIsReplaced) {
  Operations operations = fused_operations();
  operations.norm = [](const torch::Tensor& input, const torch::Tensor& addend, const Weights& own,
                       const NormSpec& spec) {
    return plain_operations().norm(input, addend,
                                   {own.weight + 0.001 * (own.weight - own.weight.detach()), own.bias}, spec);
  };
  operations.rotate = [](const torch::Tensor& input, const Angles& angles) {
    return plain_operations().rotate(input, angles) + 1e-6 * torch::randn_like(input);
  };
  operations.squared_norm = [](const torch::Tensor&) -> torch::Tensor {
    TORCH_CHECK(false, "no kernel image");
  };
  EXPECT_EQ(replace_differing(operations, torch::kCPU, std::span(kStartUpSizes).first(1)),
            (Names{"norm (it differs from the plain form in Float)",
                   "rotary embedding (it does not repeat its bits)", "gradient norm (no kernel image)"}));
  EXPECT_EQ(operations.norm, plain_operations().norm);
  EXPECT_EQ(operations.adamw, fused_operations().adamw);
}

TEST(Operations, DropoutKeepsItsShareAndNoTwoRowsOrSeedsAlike) {
  const auto kept = [](uint32_t seed) {
    return fused_operations().dropout(torch::ones({8, 16, 4096}), {0.25, seed}).flatten(0, 1);
  };
  EXPECT_NEAR((kept(1) == 0).to(torch::kFloat).mean().item<double>(), 0.25, 0.003);
  EXPECT_NEAR(kept(1).mean().item<double>(), 1, 0.004);
  const torch::Tensor between_rows = torch::cat({kept(1), kept(1000)}).corrcoef().fill_diagonal_(0);
  EXPECT_LT(between_rows.abs().max().item<double>(), 0.08);  // five deviations
}

TEST(Operations, WhatAGroupedProductLeavesForAnExpertWithoutRowsIsNotAdded) {
  const std::array ends = {0, 4, 4};
  const std::array<float, 6> terms = {NAN, NAN, 1, 2, NAN, NAN};
  std::array<float, 6> sums = {1, 1, 1, 1, 1, 1};
  kernels::launch_on_cpu(kernels::AddExpertTerms<float>{terms.data(), ends.data(), sums.data(), 2}, 3);
  EXPECT_EQ(sums, (std::array<float, 6>{1, 1, 2, 3, 1, 1}));
}

TEST(Exponential, IsAccurateAndHidesNoNan) {
  for (int step = -5900; step < 5900; ++step) {
    const float x = step * 0.01F;
    ASSERT_NEAR(kernels::exponential(x) / std::exp(double{x}), 1, 2e-7) << x;
  }
  EXPECT_EQ(kernels::exponential(-INFINITY), 0);
  EXPECT_TRUE(std::isnan(kernels::exponential(NAN)));
}

TEST(GradientCollector, GetsEveryTermAndHearsOnceThatTheyAreComplete) {
  const torch::Tensor weight = torch::randn({5, 5}, torch::requires_grad());
  const torch::Tensor rows = torch::tensor({{0, 4, 4, 2}});
  const auto summing = [&] {
    const Operations fused = fused_operations();
    return fused.linear(fused.linear(fused.embedding(weight, rows, 2), {weight, {}, true}), {weight});
  };
  const torch::Tensor plain = torch::linear(torch::embedding(weight, rows, 2).matmul(weight), weight);
  const torch::Tensor wanted = torch::autograd::grad({plain.sum()}, {weight})[0];

  const torch::Tensor sum = torch::zeros({5, 5});
  int completions = 0;
  const GradientCollector collector(weight, [&] { return sum.alias(); }, [&] { ++completions; });
  EXPECT_TRUE(torch::autograd::grad({summing().sum()}, {weight})[0].allclose(wanted, 1e-4, 1e-4));
  summing().sum().backward();
  EXPECT_EQ(completions, 1);
  (summing().sum() + weight.sum()).backward();
  EXPECT_EQ(completions, 2);
  EXPECT_TRUE(sum.allclose(2 * wanted + 1, 1e-4, 1e-4));
  EXPECT_FALSE(weight.grad().defined());

  weight.register_hook([](const torch::Tensor& gradient) { return -gradient; });  // a user's own
  summing().sum().backward();
  EXPECT_TRUE(sum.allclose(wanted + 1, 1e-4, 1e-4));
  const torch::Tensor frozen = torch::ones({1});
  EXPECT_NO_THROW(GradientCollector(frozen, {}, {}));
}

TEST(PagePool, NeverOverlapsBlocksAndJoinsThoseThatComeBack) {
  PagePool pool;
  std::byte* const first = pool.take(64);
  pool.give_back(first, 64);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  std::map<std::byte*, size_t> held;
  for (int turn = 0; turn < 2000; ++turn) {
    if (held.size() > random() % 40) {
      const auto block = held.extract(std::next(held.begin(), random() % held.size()));
      pool.give_back(block.key(), block.mapped());
      continue;
    }
    const size_t size = 64 * (1 + random() % 500000);
    ASSERT_TRUE(held.emplace(pool.take(size), size).second);
    const auto overlap = [](const auto& a, const auto& b) { return a.first + a.second > b.first; };
    ASSERT_EQ(std::ranges::adjacent_find(held, overlap), held.end());
  }
  for (const auto& [block, size] : held) pool.give_back(block, size);
  EXPECT_EQ(pool.take(size_t{1} << 28), first);
}

}  // namespace
}  // namespace deepscale
