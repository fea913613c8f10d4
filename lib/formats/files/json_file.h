#pragma once

#include "core/json.h"
#include "formats/files/file.h"

namespace deepscale {

/// Parses JSON, and throws an InputError that starts with `source` and gives the line if it is none.
Json parse_json(std::string_view text, const std::string& source);

Json read_json_file(const fs::path& path);

}  // namespace deepscale
