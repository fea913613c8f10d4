#pragma once

// Whether a layout can work, and the nearest that can.

#include <functional>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/model/config.h"
#include "lib/training/options.h"

namespace deepscale {

/// In rising order.
std::vector<int> divisors(int number);

/// The `parallelism` of a job in that layout. It leaves out context and virtual stages that it does not use.
Json parallelism_of(const Layout& layout);
/// The same as a person writes it: "{tensor: 8, pipeline: 2, expert: 1}".
std::string parallelism_text(const Layout& layout);

/// Every way to arrange so many ranks, whatever the model, with these contexts and no virtual stages.
std::vector<Layout> layouts_of(int ranks, const std::vector<int>& contexts);

/// Why the model cannot be split so, beginning with the field at fault. Empty if it can.
std::string layout_objection(const ModelConfig& model, const Layout& layout,
                             std::optional<int64_t> sequence_length = {});

/// "The nearest that works is ..." for the layout of `ranks` ranks that `works` and is closest to `wanted`.
std::string suggest_layout(int ranks, const Layout& wanted, const std::function<bool(const Layout&)>& works);

/// Throws an InputError, which names the nearest layout that does, unless this one suits the model.
void check_layout(const ModelConfig& model, const TrainingOptions& options,
                  std::optional<int64_t> sequence_length = {});

}  // namespace deepscale
