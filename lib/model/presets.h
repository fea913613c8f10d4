#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/model/config.h"

namespace deepscale {

/// The model called `name`, such as "llama-3-8b" or "70B", in any case.
std::optional<ModelConfig> find_preset(std::string_view name);

std::vector<std::string> preset_names();

}  // namespace deepscale
