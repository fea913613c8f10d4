#include <gmock/gmock.h>

#include "lib/base/error.h"
#include "lib/model/presets.h"
#include "lib/model/shapes.h"
#include "lib/training/context.h"
#include "lib/training/footprint.h"
#include "lib/training/gradient_scaling.h"
#include "lib/training/train_spec.h"

namespace deepscale {
namespace {

using testing::ElementsAre;

TEST(Grid, NumbersTensorFastestThenContextDataAndPipeline) {
  const Layout layout{.data = 3, .tensor = 2, .pipeline = 4, .context = 2};
  EXPECT_EQ(coordinates_of(layout, 23), (Coordinates{.tensor = 1, .data = 2, .stage = 1, .context = 1}));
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

TEST(ContextChunks, CoverTheSequenceAndShareOutItsCausalWork) {
  for (const auto [length, ranks] : {std::pair{8, 4}, {13, 3}, {4096, 8}}) {
    std::vector<int> owners(length);
    std::set<int64_t> works;
    for (int rank = 0; rank < ranks; ++rank) {
      int64_t work = 0;
      for (const Range& chunk : context_chunks(length, ranks, rank)) {
        for (int64_t position = chunk.begin; position < chunk.end; work += ++position) ++owners[position];
      }
      works.insert(work);
    }
    EXPECT_THAT(owners, testing::Each(1));
    EXPECT_EQ(works.size() == 1, length % (2 * ranks) == 0);
  }
}

TEST(Layouts, ThatCannotWorkAreRefusedWithTheNearestThatCan) {
  const Json model = {{"num_hidden_layers", 6}, {"num_attention_heads", 4}, {"hidden_size", 32}};
  const std::pair<Json, std::string> cases[] = {
      {{{"context", 3}},
       "context 3 does not divide the job's 8 ranks. The nearest that works is {tensor: 1, pipeline: 1, "
       "expert: 1, context: 4}"},
      {{{"context", 7}}, "The nearest that works is {tensor: 1, pipeline: 1, expert: 1, context: 4}"},
      {{{"context", 8}},
       "context: 8 needs sequences of 16 tokens or more, and these have 10. The nearest that works is "
       "{tensor: 1, pipeline: 1, expert: 1, context: 4}"},
      {{{"pipeline", 2}, {"virtualStages", 4}},
       "more than the model's 6 layers. The nearest that works is {tensor: 1, pipeline: 2, expert: 1, "
       "virtualStages: 3}"},
      {{{"virtualStages", 2}}, "virtualStages: needs a pipeline of 2 or more"},
      {{{"context", 2}, {"auto", true}}, "context: has no effect beside auto"}};
  const Json train = {{"model", model},
                      {"data", {{"path", "a"}, {"sequenceLength", 10}}},
                      {"steps", 1},
                      {"globalBatchSize", 8}};
  for (const auto& [parallelism, message] : cases) {
    EXPECT_THAT([&] { parse_train_spec(train, parse_layout(parallelism, 8, train)); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(message)));
  }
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
