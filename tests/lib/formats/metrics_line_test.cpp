#include <gmock/gmock.h>

#include <cmath>

#include "lib/formats/output/metrics.h"

namespace deepscale {
namespace {

using testing::ElementsAre;
using testing::Pair;

TEST(MetricsLine, KeepsNumbersAndPassesOverTheRest) {
  const auto line = parse_metrics_line(
      R"( {"note": "a \"step\": 9 }", "step": 3.0, "loss": 2.5e-1, "gradNorm": null, "on": true,)"
      R"( "deep": {"step": 7, "list": [1, "]", NaN]}, "caf\u00e9": -4})"
      "\r");
  ASSERT_TRUE(line);
  EXPECT_EQ(line->step, 3);
  EXPECT_THAT(line->numbers, ElementsAre(Pair("loss", 0.25), Pair("café", -4)));
  EXPECT_EQ(line->number("gradNorm"), std::nullopt);
}

TEST(MetricsLine, TakesWhatPythonWritesForADivergedRun) {
  const auto line = parse_metrics_line(R"({"step": 1, "loss": NaN, "a": Infinity, "b": -Infinity})");
  ASSERT_TRUE(line);
  EXPECT_TRUE(std::isnan(*line->number("loss")));
  EXPECT_EQ(line->number("a"), INFINITY);
  EXPECT_EQ(line->number("b"), -INFINITY);
}

TEST(MetricsLine, SkipsForeignLines) {
  for (const char* text :
       {"", "epoch 3", "[1]", "{}", R"({"loss": 1})", R"({"step": "1"})", R"({"step": -1})",
        R"({"step": 1.5})", R"({"step": NaN})", R"({"step": 1e300})", R"({"step": 1} x)",
        R"({"step": 1, "lo{"step": 2})", R"({"step": 1, "a": {"step": 2})"}) {
    EXPECT_FALSE(parse_metrics_line(text)) << text;
  }
}

TEST(MetricsLine, SkipsALineCutAnywhere) {
  const std::string_view whole = R"({"step": 12, "name": "a\\", "more": [{}], "loss": 2.5})";
  ASSERT_TRUE(parse_metrics_line(whole));
  for (size_t size = 0; size < whole.size(); ++size) EXPECT_FALSE(parse_metrics_line(whole.substr(0, size)));
}

}  // namespace
}  // namespace deepscale
