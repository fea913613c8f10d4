#pragma once

#include <string>
#include <string_view>

namespace deepscale {

/// The text with its control characters and stray bytes spelled out, so that it can neither steer a terminal
/// nor break a line.
std::string printable(std::string_view text);

/// One line as a person would have seen it, that cannot steer a terminal: without colours, from its last
/// carriage return on, and with other control characters but tabs spelled out.
std::string plain(std::string_view line);

/// As `printable`, for the text and the attributes of XML.
std::string xml_text(std::string_view text);

}  // namespace deepscale
