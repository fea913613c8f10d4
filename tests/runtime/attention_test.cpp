// How a kernel for attention is chosen, and in which parts cuDNN's is called.

#include <gtest/gtest.h>

#include "lib/training/attention_workspace.h"
#include "trainer-image/runtime/ops/attention_kernels.h"
#include "trainer-image/runtime/ops/operations.h"

namespace deepscale::fused {
namespace {

using torch::Tensor;
using Run = Tensor (*)(const Heads&, const AttentionSpec&);

template <Run run>
Attention offering(const Heads&, const AttentionSpec&) {
  return run;
}

Attention refusing(const Heads&, const AttentionSpec&) { TORCH_CHECK_NOT_IMPLEMENTED(false, "not here"); }

/// As a library's would, it draws other masks than the plain form.
Tensor with_own_masks(const Heads& heads, const AttentionSpec& spec) {
  return plain_operations().attention(heads, {spec.scale, spec.window, {spec.dropout.rate, 99}});
}

Tensor seeing_one_more(const Heads& heads, const AttentionSpec& spec) {
  return blockwise_attention(heads, {spec.scale, spec.window + 1});
}

Tensor varying(const Heads& heads, const AttentionSpec& spec) {
  const Tensor output = blockwise_attention(heads, spec);
  return output + 1e-3 * torch::randn_like(output);
}

Tensor wrong_in_the_last_sample(const Heads& heads, const AttentionSpec& spec) {
  return blockwise_attention({heads.queries, heads.keys, heads.values[0].expand_as(heads.values)}, spec);
}

Tensor never_dropping(const Heads& heads, const AttentionSpec& spec) {
  return blockwise_attention(heads, {spec.scale, spec.window});
}

Tensor with_another_mask_going_back(const Heads& heads, const AttentionSpec& spec) {
  const Tensor back = blockwise_attention(heads, spec);
  return with_own_masks(heads, spec).detach() + (back - back.detach());
}

Tensor crashing(const Heads&, const AttentionSpec&) { TORCH_CHECK(false, "no kernel image"); }

AttentionChoice choice_among(const std::vector<AttentionKernel>& candidates, double dropout) {
  const auto heads = [](int64_t count) {
    return torch::empty({2, 96, count, 32}, torch::kBFloat16).transpose(1, 2);
  };
  return choose_attention(candidates, {heads(4), heads(2), heads(2)}, {1, 40, {dropout}});
}

TEST(AttentionChoice, TakesTheFirstKernelThatIsOfferedAndRight) {
  for (const double dropout : {0.0, 0.1}) {
    const AttentionChoice choice = choice_among(
        {{"first", refusing}, {"second", offering<with_own_masks>}, {"third", offering<crashing>}}, dropout);
    EXPECT_EQ(choice.name, "second");
    EXPECT_EQ(choice.unsupported, std::vector<std::string>{"first (not here)"});
    EXPECT_EQ(choice.failed, std::vector<std::string>{});
  }
}

TEST(AttentionChoice, NamesEachFaultAndFallsBackToBlocks) {
  const std::vector<std::tuple<decltype(&refusing), double, std::string>> cases = {
      {offering<seeing_one_more>, 0, "it differs from the plain form"},
      {offering<wrong_in_the_last_sample>, 0, "it differs from the plain form"},
      {offering<varying>, 0, "it does not repeat its bits"},
      {offering<crashing>, 0, "no kernel image"},
      {offering<never_dropping>, 0.1, "its dropout has another rate"},
      {offering<with_another_mask_going_back>, 0.1, "its two passes drop different weights"}};
  for (const auto& [plan, dropout, cause] : cases) {
    const AttentionChoice choice = choice_among({{"faulty", plan}}, dropout);
    EXPECT_EQ(choice.name, "blocks");
    EXPECT_EQ(choice.failed, std::vector{"faulty (" + cause + ")"});
  }
}

Tensor ignoring_records(const Heads& heads, const AttentionSpec& spec) {
  return blockwise_attention(heads, {spec.scale, spec.window});
}

TEST(AttentionChoice, NoticesAKernelThatLetsRecordsSeeEachOther) {
  const Tensor heads = torch::empty({2, 2, 96, 32}, torch::kBFloat16);
  const Records records = find_records(torch::zeros({2, 96}), torch::kCPU);
  const std::vector<AttentionKernel> kernels = {{"blind", offering<ignoring_records>},
                                                {"right", offering<blockwise_attention>}};
  const AttentionChoice choice = choose_attention(kernels, {heads, heads, heads}, {1, 0, {}, records});
  EXPECT_EQ(choice.name, "right");
}

Tensor as_if_the_queries_came_first(const Heads& heads, const AttentionSpec&) {
  return torch::scaled_dot_product_attention(heads.queries, heads.keys, heads.values, {}, 0,
                                             /*is_causal=*/true);
}

TEST(AttentionChoice, NoticesAKernelThatPutsFewerQueriesAtTheStart) {
  const Tensor keys = torch::empty({2, 2, 96, 32}, torch::kBFloat16);
  const std::vector<AttentionKernel> kernels = {{"early", offering<as_if_the_queries_came_first>},
                                                {"right", offering<with_own_masks>}};
  EXPECT_EQ(choose_attention(kernels, {keys.slice(2, 64), keys, keys}, {1}).name, "right");
}

TEST(AttentionRecords, AreBoundedAsFlashAttentionTakesThem) {
  const Records records = find_records(torch::tensor({{7, 8, 0, 1}, {0, 0, 1, 2}}), torch::kCPU);
  EXPECT_TRUE(records.bounds.equal(torch::tensor({0, 2, 4, 5, 8}, torch::kInt)));
  EXPECT_TRUE(records.positions().equal(torch::tensor({{0, 1, 0, 1}, {0, 0, 1, 2}})));
  EXPECT_EQ(records.longest, 3);
  EXPECT_FALSE(find_records(torch::tensor({{7, 8}, {0, 1}}), torch::kCPU));
  const Records later = find_records(torch::tensor({{7, 8, 0, 1}, {0, 0, 1, 2}}), torch::kCPU, 1);
  EXPECT_TRUE(later.query_bounds.equal(torch::tensor({0, 1, 3, 3, 6}, torch::kInt)));
}

TEST(AttentionPart, IsTheLargestEvenOneWithinTheLimit) {
  struct Case {
    AttentionPart whole;
    int64_t sharing, length;
    AttentionPart part;
  };
  for (const auto& [whole, sharing, length, part] : std::vector<Case>{{{16, 12}, 1, 1024, {16, 12}},
                                                                      {{4, 8}, 4, 4096, {2, 8}},
                                                                      {{3, 8}, 4, 4096, {1, 8}},
                                                                      {{2, 8}, 4, 8192, {1, 4}},
                                                                      {{1, 6}, 4, 8192, {1, 3}},
                                                                      {{1, 8}, 4, 16384, {1, 1}},
                                                                      {{2, 8}, 4, 16385, {2, 8}}}) {
    EXPECT_EQ(attention_part(whole, sharing, length), part) << whole.samples << " of " << length;
  }
}

}  // namespace
}  // namespace deepscale::fused
