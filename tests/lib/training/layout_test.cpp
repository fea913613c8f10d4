#include <gmock/gmock.h>

#include "lib/model/presets.h"
#include "lib/model/shapes.h"
#include "lib/training/footprint.h"
#include "lib/training/gradient_scaling.h"
#include "lib/training/pipeline.h"

namespace deepscale {
namespace {

using testing::ElementsAre;

TEST(Grid, NumbersTensorFastestThenDataThenPipeline) {
  const Layout layout{.data = 3, .tensor = 2, .pipeline = 4};
  EXPECT_EQ(coordinates_of(layout, 9), (Coordinates{.tensor = 1, .data = 1, .stage = 1}));
  for (int rank = 0; rank < layout.ranks(); ++rank)
    EXPECT_EQ(rank_at(layout, coordinates_of(layout, rank)), rank);
}

TEST(Boxes, CutAnyRunOfElements) {
  const Box box{{10, 20, 30}, {2, 3, 4}};
  for (int64_t begin = 0; begin <= 24; ++begin) {
    for (int64_t end = begin; end <= 24; ++end) {
      int64_t next = begin;
      const std::vector<Box> pieces = cut_elements(box, {begin, end});
      for (const Box& piece : pieces) {
        const Shape& at = piece.offset;
        ASSERT_EQ((at[0] - 10) * 12 + (at[1] - 20) * 4 + at[2] - 30, next);
        ASSERT_EQ(intersect(piece, box), piece);
        next += element_count(piece.size);
      }
      ASSERT_EQ(next, end);
      ASSERT_LE(pieces.size(), 5);
    }
  }
  EXPECT_THAT(cut_elements(Box::whole({}), {0, 1}), ElementsAre(Box::whole({})));
}

TEST(TensorShard, KeepsHeadsAndPartsWhole) {
  const ParameterShape fused{.shape = {5, 36}, .cut = {1, 4, 3}};
  EXPECT_EQ(tensor_shard(fused, 2, 0, 1), (Box{{0, 12}, {5, 8}}));
  EXPECT_EQ(tensor_shard(fused, 2, 1, 2), (Box{{0, 32}, {5, 4}}));
}

TEST(Pipeline, AlternatesAfterItHasFilled) {
  const auto spelt = [](int stages, int stage, int micro_batches) {
    std::string text;
    for (const auto [is_forward, index] : one_forward_one_backward(stages, stage, micro_batches)) {
      text += static_cast<char>((is_forward ? 'A' : 'a') + index);
    }
    return text;
  };
  EXPECT_EQ(spelt(3, 0, 4), "ABCaDbcd");
  EXPECT_EQ(spelt(3, 2, 4), "AaBbCcDd");
  EXPECT_EQ(spelt(4, 0, 2), "ABab");
  EXPECT_EQ(pipeline_efficiency(5, 16), 0.8);
}

TEST(Footprint, IsThatOfTheZeroPaper) {
  const ModelConfig model = *find_preset("8B");
  const struct {
    ZeroSpec zero;
    Precision precision;
    double on_device;  // bytes for each parameter, on 8 ranks
  } cases[] = {{{0}, Precision::kFp32, 16},           {{0}, Precision::kBf16, 18},
               {{1}, Precision::kBf16, 6 + 12 / 8.0}, {{2}, Precision::kBf16, 2 + 16 / 8.0},
               {{3}, Precision::kFp32, 16 / 8.0},     {{2, true}, Precision::kBf16, 2},
               {{3, true, true}, Precision::kBf16, 0}};
  for (const auto& each : cases) {
    const Footprint footprint =
        state_footprint(model, {.layout = {8}, .precision = each.precision, .zero = each.zero});
    EXPECT_EQ(footprint.on_device(), each.on_device * parameter_count(model)) << each.zero.stage;
  }
}

TEST(GradientScaling, BacksOffAtOnceAndGrowsSlowly) {
  GradientScaling scaling({.initial = 8, .growth = 4, .backoff = 0.25, .interval = 2});
  std::vector<double> scales;
  for (const bool overflowed : {false, true, false, false, false, true, true, true}) {
    scaling.update(overflowed);
    scales.push_back(scaling.scale());
  }
  EXPECT_THAT(scales, ElementsAre(8, 2, 2, 8, 8, 2, 1, 1));
  EXPECT_FALSE(scaling.can_back_off());
}

}  // namespace
}  // namespace deepscale
