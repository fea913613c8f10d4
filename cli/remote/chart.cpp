#include "cli/remote/chart.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/base/format.h"

namespace deepscale::jobs {
namespace {

constexpr size_t kLabelColumns = 10;

/// Each character holds two dots across and four down.
class DotGrid {
 public:
  DotGrid(size_t columns, size_t rows) : columns_(columns), cells_(columns * rows) {}

  void draw_line(double from_x, double from_y, double to_x, double to_y) {
    constexpr std::array<std::array<uint8_t, 2>, 4> kBits = {{{1, 8}, {2, 16}, {4, 32}, {64, 128}}};
    const int dots = static_cast<int>(std::max(std::abs(to_x - from_x), std::abs(to_y - from_y))) + 1;
    for (int i = 0; i <= dots; ++i) {
      const auto x = static_cast<size_t>(std::lround(std::lerp(from_x, to_x, 1.0 * i / dots)));
      const auto y = static_cast<size_t>(std::lround(std::lerp(from_y, to_y, 1.0 * i / dots)));
      cells_.at(y / 4 * columns_ + x / 2) |= kBits[y % 4][x % 2];
    }
  }

  std::string row_text(size_t row) const {
    std::string text;
    for (size_t column = 0; column < columns_; ++column) {
      const uint8_t bits = cells_[row * columns_ + column];  // added to U+2800
      text += bits == 0 ? " "
                        : std::string{'\xE2', static_cast<char>(0xA0 | bits >> 6),
                                      static_cast<char>(0x80 | (bits & 0x3F))};
    }
    return text.erase(text.find_last_not_of(' ') + 1);
  }

 private:
  size_t columns_;
  std::vector<uint8_t> cells_;
};

double share_of(double value, double low, double high) {
  return high > low ? (value - low) / (high - low) : 0.5;
}

}  // namespace

std::string chart_text(const Curve& curve, size_t columns, size_t rows) {
  if (curve.values.empty() || columns < kLabelColumns + 20 || rows < 2) return "";
  const size_t width = columns - kLabelColumns - 2;
  const auto [low, high] = std::ranges::minmax(curve.values);
  const int64_t first = curve.steps.front(), last = curve.steps.back();
  const auto x_of = [&](int64_t step) { return share_of(step, first, last) * (2.0 * width - 1); };
  const auto y_of = [&](double value) { return (1 - share_of(value, low, high)) * (4.0 * rows - 1); };
  DotGrid grid(width, rows);
  for (size_t i = 0; i < curve.values.size(); ++i) {
    const size_t before = i > 0 ? i - 1 : 0;
    grid.draw_line(x_of(curve.steps[before]), y_of(curve.values[before]), x_of(curve.steps[i]),
                   y_of(curve.values[i]));
  }

  std::string text;
  for (size_t row = 0; row < rows; ++row) {
    const bool has_label = row == 0 || row == rows - 1;
    const std::string label = has_label ? formatted("{:.4g}", row == 0 ? high : low) : "";
    text += formatted("{:>{}} {}{}\n", label, kLabelColumns, has_label ? "┤" : "│", grid.row_text(row));
  }
  std::vector<const char*> axis(width, "─");
  for (const int64_t step : curve.marked_steps)
    axis[std::lround(x_of(std::clamp(step, first, last))) / 2] = "▲";
  text += std::string(kLabelColumns + 1, ' ') + "└";
  for (const char* piece : axis) text += piece;
  const std::string start = formatted("step {}", first);
  return text + formatted("\n{:{}}{}{:>{}}\n", "", kLabelColumns + 2, start, last,
                          width - std::min(width - 1, start.size()));
}

}  // namespace deepscale::jobs
