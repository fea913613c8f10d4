#pragma once

#include <string>
#include <vector>

namespace deepscale::jobs {

struct Curve {
  std::vector<int64_t> steps;  ///< Rising.
  std::vector<double> values;  ///< Finite.
  std::vector<int64_t> marked_steps;
};

/// The curve in Braille dots with its axes, in `rows` + 2 lines of at most `columns`. Empty if it has no
/// points.
std::string chart_text(const Curve& curve, size_t columns, size_t rows);

}  // namespace deepscale::jobs
