#pragma once

#include "lib/base/json.h"
#include "lib/base/json_limits.h"
#include "lib/storage/file.h"

namespace deepscale {

/// Parses JSON, and throws an InputError that starts with `source` and gives the line if it is none.
Json parse_json(std::string_view text, const std::string& source, const JsonLimits& limits = {});

/// Of at most 128 MiB and 2 million values.
Json read_json_file(const fs::path& path);

}  // namespace deepscale
