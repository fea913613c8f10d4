#include "lib/base/encoding.h"

#include <utf8.h>

#include <algorithm>
#include <array>

namespace deepscale {
namespace {

constexpr char16_t kReplacement = 0xFFFD;

// utf8::utf16to8 would give up at half of a surrogate pair.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char16_t {
    if (at + 1 >= bytes.size()) return kReplacement;
    return static_cast<unsigned char>(bytes[at + !big_endian]) << 8 |
           static_cast<unsigned char>(bytes[at + big_endian]);
  };
  std::string out;
  for (size_t at = 0; at < bytes.size();) {
    const std::array<char16_t, 2> units = {unit(at), unit(at + 2)};
    const char16_t* next = units.data();
    const char32_t code = utf8::next16(next, next + units.size());
    const size_t taken = next - units.data();  // none, of half a pair
    utf8::append(taken == 0 ? kReplacement : code, out);
    at += 2 * std::max<size_t>(taken, 1);
  }
  return out;
}

}  // namespace

bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

std::string_view without_bom(std::string_view bytes) {
  return bytes.substr(utf8::starts_with_bom(bytes) ? 3 : 0);
}

std::string_view byte_order_mark(std::string_view bytes) {
  return bytes.substr(0, is_utf16(bytes) ? 2 : utf8::starts_with_bom(bytes) ? 3 : 0);
}

size_t half_after_cut(std::string_view bytes, size_t offset) {
  if (!is_utf16(bytes)) return bytes[offset] == '\n' ? 1 : 0;
  const size_t high = bytes[0] == '\xFE' ? 0 : 1;
  const unsigned unit = static_cast<unsigned char>(bytes[offset + high]) << 8U |
                        static_cast<unsigned char>(bytes[offset + 1 - high]);
  return unit == '\n' || (unit & 0xFC00U) == 0xDC00U ? 2 : 0;
}

// In place, since a list of nodes may take hundreds of megabytes.
std::string decode_text(std::string bytes) {
  if (is_utf16(bytes)) bytes = from_utf16(bytes, bytes[0] == '\xFE');
  bytes.erase(0, bytes.size() - without_bom(bytes).size());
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

// utf8::replace_invalid would put one mark for several bytes.
std::string valid_utf8(std::string_view text) {
  std::string out;
  out.reserve(text.size());
  for (size_t bad = 0; (bad = utf8::find_invalid(text)) != std::string_view::npos;
       text.remove_prefix(bad + 1))
    utf8::append(kReplacement, out.append(text.substr(0, bad)));
  out += text;
  return out;
}

size_t line_at(std::string_view text, size_t offset) {
  return std::ranges::count(text.substr(0, offset), '\n') + 1;
}

std::optional<Character> first_character(std::string_view text) {
  constexpr size_t kLongestCharacter = 4;
  const bool is_ascii = static_cast<unsigned char>(text[0]) < 0x80;
  if (!is_ascii && utf8::find_invalid(text.substr(0, kLongestCharacter)) == 0) return std::nullopt;
  const char* next = text.data();
  const char32_t code = utf8::unchecked::next(next);
  return Character{code, static_cast<size_t>(next - text.data())};
}

}  // namespace deepscale
