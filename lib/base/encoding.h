#pragma once

// From the bytes that an editor or a shell saved to text. Every reader of users' text starts here.

#include <optional>
#include <string>
#include <string_view>

namespace deepscale {

inline constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

/// Whether the bytes start with a byte order mark of UTF-16, which is the only way that it is known.
bool is_utf16(std::string_view bytes);

/// Without the byte order mark of UTF-8, if it starts with one.
std::string_view without_bom(std::string_view bytes);

/// The byte order mark of UTF-8 or UTF-16 that the bytes start with, or nothing.
std::string_view byte_order_mark(std::string_view bytes);

/// Whether text that is cut at this even offset would have half of a "\r\n" or of a surrogate pair after the
/// cut. Gives the size of that half, or 0.
size_t half_after_cut(std::string_view bytes, size_t offset);

/// The text as UTF-8 with "\n" for line ends and no byte order mark. Bytes that are not UTF-8 pass through.
std::string decode_text(std::string bytes);

/// The text with U+FFFD in place of each byte that is not UTF-8.
std::string valid_utf8(std::string_view text);

/// The number, from 1, of the line that holds that byte of the text.
size_t line_at(std::string_view text, size_t offset);

struct Character {
  char32_t code;
  size_t size;  ///< In bytes.
};

/// Of a text that is not empty. Nothing if it does not start with UTF-8.
std::optional<Character> first_character(std::string_view text);

}  // namespace deepscale
