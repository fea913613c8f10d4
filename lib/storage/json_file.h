#pragma once

#include "core/json.h"
#include "core/json_limits.h"
#include "formats/files/file.h"

namespace deepscale {

/// Parses JSON, and throws an InputError that starts with `source` and gives the line if it is none.
Json parse_json(std::string_view text, const std::string& source, const JsonLimits& limits = {});

/// Of at most 128 MiB and 2 million values.
Json read_json_file(const fs::path& path);

}  // namespace deepscale
