#pragma once

#include <string>
#include <vector>

#include "core/job/spec.h"

namespace deepscale::cli {

/// Applies "PATH=VALUE", such as "spec.nodes=8" or "spec.train.optimizer.betas[1]=0.99". The value is read as
/// YAML, and null removes the field. Throws InputError.
void apply_setting(Json& job, const std::string& setting);

/// Reads the one DeepScaleJob in a YAML or JSON file ("-" is standard input), which may hold other objects
/// too, and applies the settings. Throws InputError.
JobSpec load_job(const std::string& path, const std::vector<std::string>& settings);

}  // namespace deepscale::cli
