#include "lib/base/printable.h"

#include "lib/base/encoding.h"
#include "lib/base/format.h"

namespace deepscale {
namespace {

/// C0 and C1, the marks that reverse the direction of text, and the two characters that XML forbids.
bool is_control(uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069) || code == 0xFFFE || code == 0xFFFF;
}

/// Without the sequences that set colours, move the cursor and erase.
std::string without_styles(std::string_view line) {
  std::string text;
  for (size_t start = line.find("\x1b["); start != std::string_view::npos; start = line.find("\x1b[")) {
    const size_t last = line.find_first_not_of("0123456789;:?", start + 2);
    const bool is_whole =
        last != std::string_view::npos && std::isalpha(static_cast<unsigned char>(line[last])) != 0;
    text += line.substr(0, is_whole ? start : start + 2);
    line.remove_prefix(is_whole ? last + 1 : start + 2);
  }
  return text += line;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::optional<Character> next = first_character(text);
    const size_t size = next ? next->size : 1;
    if (!next) {
      result += formatted("\\x{:02x}", static_cast<unsigned char>(text[0]));
    } else if (is_control(next->code)) {
      result += formatted("\\u{:04x}", uint32_t{next->code});
    } else {
      result += text.substr(0, size);
    }
    text.remove_prefix(size);
  }
  return result;
}

std::string plain(std::string_view line) {
  std::string text = without_styles(line);
  text.erase(text.find_last_not_of('\r') + 1);
  std::string_view rest = std::string_view(text).substr(text.rfind('\r') + 1);
  std::string result;
  for (size_t tab = rest.find('\t'); tab != std::string_view::npos; tab = rest.find('\t')) {
    result += printable(rest.substr(0, tab)) + "\t";
    rest.remove_prefix(tab + 1);
  }
  return result + printable(rest);
}

std::string xml_text(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    const bool is_markup = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += is_markup ? formatted("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result;
}

}  // namespace deepscale
