#pragma once

#include <string>
#include <string_view>

namespace deepscale::yaml {

/// The file as UTF-8 with "\n" for line ends and no byte order mark. UTF-16 is known by its mark. Bytes
/// that are not UTF-8 pass through, for valid_utf8() to deal with.
std::string decode_file(std::string_view bytes);

/// The text with U+FFFD in place of each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);

/// Throws SyntaxError at the first character that YAML forbids.
void check_characters(std::string_view text);

}  // namespace deepscale::yaml
