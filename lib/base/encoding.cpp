#include "lib/base/encoding.h"

#include <algorithm>
#include <array>

namespace deepscale {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

bool is_surrogate(char32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

void append_utf8(std::string& out, char32_t code) {
  static constexpr std::array<char32_t, 4> kLead = {0x00, 0xC0, 0xE0, 0xF0};
  const int tail = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  out += static_cast<char>(kLead[tail] | (code >> (6 * tail)));
  for (int i = tail - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return kReplacement;
    return static_cast<unsigned char>(bytes[at + !big_endian]) << 8 |
           static_cast<unsigned char>(bytes[at + big_endian]);
  };
  std::string out;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && (unit(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit(at) & 0x3FF);
    }
    append_utf8(out, is_surrogate(code) ? kReplacement : code);
  }
  return out;
}

}  // namespace

bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

// In place, since a list of nodes may take hundreds of megabytes.
std::string decode_text(std::string bytes) {
  if (is_utf16(bytes)) bytes = from_utf16(bytes, bytes[0] == '\xFE');
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  size_t kept = std::min(bytes.find('\r'), bytes.size());
  for (size_t at = kept; at < bytes.size(); ++at) {
    if (bytes[at] != '\r') {
      bytes[kept++] = bytes[at];
    } else if (bytes[at + 1] != '\n') {
      bytes[kept++] = '\n';
    }
  }
  bytes.resize(kept);
  return bytes;
}

std::string valid_utf8(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const Character character = first_character(text).value_or(Character{kReplacement, 1});
    append_utf8(out, character.code);
    text.remove_prefix(character.size);
  }
  return out;
}

size_t line_at(std::string_view text, size_t offset) {
  return std::ranges::count(text.substr(0, offset), '\n') + 1;
}

std::optional<Character> first_character(std::string_view text) {
  static constexpr std::array<char32_t, 5> kSmallest = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return Character{lead, 1};
  const size_t size = 2 + (lead >= 0xE0) + (lead >= 0xF0);
  if (lead < 0xC0 || lead > 0xF4 || text.size() < size) return std::nullopt;
  char32_t code = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i) {
    if ((text[i] & 0xC0) != 0x80) return std::nullopt;
    code = code << 6 | (text[i] & 0x3F);
  }
  if (code < kSmallest[size] || code > 0x10FFFF || is_surrogate(code)) return std::nullopt;
  return Character{code, size};
}

}  // namespace deepscale
