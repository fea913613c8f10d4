#pragma once

#include "lib/base/json.h"
#include "lib/storage/file.h"

namespace deepscale::jobs {

/// Within what a ConfigMap holds.
inline constexpr int64_t kMostCodeBytes = 1'000'000;
inline constexpr size_t kMostCodeFiles = 1000;

struct Code {
  Json config_map;
  Json field;  ///< For `spec.code`.
};

/// Packs a folder, without what is hidden, Python's caches and runs' output. Throws InputError, with what to
/// do instead, if it is too large; or filesystem_error.
Code pack_code(const fs::path& folder, const std::string& config_map_name);

}  // namespace deepscale::jobs
