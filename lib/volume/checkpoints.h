#pragma once

#include "lib/base/json.h"
#include "lib/storage/file.h"

namespace deepscale::volume {

/// What an output folder holds that a person may want to fetch, newest first: `model`, all in `checkpoints/`,
/// and what else is named like a checkpoint or matches `glob`. Each has `path`, `bytes`, `time`, and `step`
/// if its name ends in a number.
Json list_checkpoints(const fs::path& output, const std::string& glob);

}  // namespace deepscale::volume
