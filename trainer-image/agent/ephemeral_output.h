#pragma once

#include <optional>
#include <string>

#include "lib/storage/file.h"

namespace deepscale::agent {

/// For an output folder that ends with the pod: the job's error, if the program has put a file there.
/// Metrics, which reach the status and W&B, and the agent's own files do not count.
std::optional<std::string> find_ephemeral_output(const fs::path& output);

}  // namespace deepscale::agent
