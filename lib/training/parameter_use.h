#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/training/grid.h"

namespace deepscale {

/// Which of a model's trained parameters got a gradient in a step. They are given by their places.
struct ParameterUse {
  struct Uneven {
    size_t parameter = 0;
    int used_by = 0;    ///< A rank.
    int unused_by = 0;  ///< One of the same stage, with other samples.

    bool operator==(const Uneven&) const = default;
  };

  std::vector<size_t> unused;    ///< By every rank.
  std::optional<Uneven> uneven;  ///< The first that only some data-parallel ranks used.
};

/// `marks` has a text for each rank, with a character for each parameter: '1' if that rank used it.
ParameterUse judge_parameter_use(const std::vector<std::string>& marks, const Layout& layout);

}  // namespace deepscale
