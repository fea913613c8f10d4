#pragma once

// Whether a layout can work, and the nearest that can.

#include <functional>
#include <string>
#include <vector>

#include "lib/model/config.h"
#include "lib/training/options.h"

namespace deepscale {

/// In rising order.
std::vector<int> divisors(int number);

/// Every way to arrange so many ranks, whatever the model.
std::vector<Layout> layouts_of(int ranks);

/// Why the model cannot be split so, beginning with the field at fault. Empty if it can.
std::string layout_objection(const ModelConfig& model, const Layout& layout);

/// "The nearest that works is ..." for the layout of `ranks` ranks that `works` and is closest to `wanted`.
std::string suggest_layout(int ranks, const Layout& wanted, const std::function<bool(const Layout&)>& works);

/// Throws an InputError, which names the nearest layout that does, unless this one suits the model.
void check_layout(const ModelConfig& model, const TrainingOptions& options);

}  // namespace deepscale
