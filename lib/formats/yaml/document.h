#pragma once

#include <string_view>

#include "lib/base/json.h"

namespace deepscale::yaml {

/// Lists and mappings may nest this deep. Copying or printing a Json recurses, so depth costs stack.
inline constexpr size_t kMaxDepth = 200;

/// Reads the one YAML document in the text, with aliases and merges expanded; null if there is none.
/// The text is valid UTF-8 with "\n" for line ends. Throws SyntaxError.
Json read_document(std::string_view text);

}  // namespace deepscale::yaml
