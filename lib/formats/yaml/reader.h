#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"

namespace deepscale {

struct YamlDocument {
  Json value;
  size_t line;  ///< On which it starts.
};

/// Reads a stream of YAML or JSON documents as kubectl does, dropping the empty ones.
///
/// That means YAML 1.1: `yes` and `off` are booleans, `010` is 8, `<<` merges, and the last of two equal
/// keys wins. Whole numbers become integers however they are written (`5e8`, `1.0`). The text is UTF-8, or
/// UTF-16 with a byte order mark.
///
/// Throws InputError "source_name:line:column: cause", also for cycles, alias bombs and absurd nesting.
std::vector<YamlDocument> parse_yaml_stream(std::string_view bytes, const std::string& source_name);

/// The same without the lines.
std::vector<Json> parse_yaml_documents(std::string_view bytes, const std::string& source_name);

/// The same for a text that holds at most one document. Returns null if it holds none.
Json parse_yaml(std::string_view bytes, const std::string& source_name);

}  // namespace deepscale
