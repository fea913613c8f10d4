#pragma once

#include <string>
#include <vector>

#include "lib/storage/file.h"

namespace deepscale {

/// The paths below `root` that a shell's pattern matches, in no order. Each part of the pattern may have
/// wildcards, and none leads upwards. Throws filesystem_error for a folder that cannot be listed.
std::vector<std::string> matches_of(const fs::path& root, const fs::path& pattern);

}  // namespace deepscale
