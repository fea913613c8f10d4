#include "lib/formats/yaml/scalar.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "lib/base/encoding.h"
#include "lib/base/format.h"
#include "lib/formats/yaml/syntax_error.h"

namespace deepscale::yaml {
namespace {

constexpr std::string_view kStandardTag = "tag:yaml.org,2002:";
constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

std::optional<Json> resolve_word(std::string_view text) {
  if (is_one_of(text, {"", "~", "null", "Null", "NULL"})) return std::make_optional<Json>(nullptr);
  if (is_one_of(text, {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"})) return true;
  if (is_one_of(text, {"n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"})) {
    return false;
  }
  if (is_one_of(text, {".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"})) return kInfinity;
  if (is_one_of(text, {"-.inf", "-.Inf", "-.INF"})) return -kInfinity;
  if (is_one_of(text, {".nan", ".NaN", ".NAN"})) return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

// Removes a leading sign, and says whether it was a minus.
bool take_sign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

// Removes a prefix such as "0x", and returns the base that it stands for.
int take_base(std::string_view& text) {
  if (text.size() < 2 || text[0] != '0') return 10;
  const size_t letter = std::string_view("bBoOxX").find(text[1]);
  if (letter == std::string_view::npos) return 8;
  text.remove_prefix(2);
  return letter < 2 ? 2 : letter < 4 ? 8 : 16;
}

std::optional<Json> resolve_integer(std::string_view text) {
  const bool negative = take_sign(text);
  const int base = take_base(text);
  uint64_t magnitude = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), magnitude, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  constexpr uint64_t kSignBit = uint64_t{1} << 63;
  if (!negative) return magnitude < kSignBit ? Json(static_cast<int64_t>(magnitude)) : Json(magnitude);
  if (magnitude > kSignBit) return std::nullopt;
  return static_cast<int64_t>(0 - magnitude);
}

std::optional<Json> resolve_float(std::string_view text) {
  const bool negative = take_sign(text);
  if (text.find_first_of("0123456789.") != 0) return std::nullopt;
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  const bool underflow = error == std::errc::result_out_of_range && text.find('-') != std::string_view::npos;
  if ((error != std::errc() && !underflow) || end != text.end()) return std::nullopt;
  return negative ? -value : value;
}

Json resolve_plain(const std::string& text) {
  if (auto word = resolve_word(text)) return *word;
  if (text.find_first_of("+-.0123456789") != 0 || text.starts_with("._")) return text;
  std::string digits = text;
  std::erase(digits, '_');
  if (auto integer = resolve_integer(digits)) return *integer;
  if (auto real = resolve_float(digits)) return *real;
  return text;
}

std::string decode_binary(std::string text, size_t offset) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::erase(text, '\n');
  const bool whole_groups = text.size() % 4 == 0;
  for (int i = 0; i < 2 && text.ends_with('='); ++i) text.pop_back();
  if (!whole_groups || text.find_first_not_of(kDigits) != std::string::npos) {
    throw SyntaxError(offset, "a !!binary value must be base64");
  }
  std::string bytes;
  uint32_t bits = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    bits = bits << 6 | kDigits.find(text[i]);
    if (i % 4 != 0) bytes += static_cast<char>(bits >> (6 - 2 * (i % 4)));
  }
  return valid_utf8(bytes);
}

// Go's shortest form of a 32-bit float.
std::string float_key(float value) {
  if (std::isnan(value)) return ".nan";
  if (std::isinf(value)) return value > 0 ? ".inf" : "-.inf";
  const bool moderate = value == 0 || (std::abs(value) >= 1e-4F && std::abs(value) < 1e6F);
  std::string text(32, '\0');
  const auto format = moderate ? std::chars_format::fixed : std::chars_format::scientific;
  text.resize(std::to_chars(text.data(), text.data() + text.size(), value, format).ptr - text.data());
  return text;
}

}  // namespace

Json resolve_scalar(const std::string& text, const std::string& tag, size_t offset) {
  if (tag == "?") return resolve_plain(text);
  const std::string type = tag.starts_with(kStandardTag) ? tag.substr(kStandardTag.size()) : "";
  if (type == "binary") return decode_binary(text, offset);
  if (!is_one_of(type, {"null", "bool", "int", "float"})) return text;
  Json value = resolve_plain(text);
  if (type == "float" && value.is_number()) return value.get<double>();
  if ((type == "null" && value.is_null()) || (type == "bool" && value.is_boolean()) ||
      (type == "int" && value.is_number_integer())) {
    return value;
  }
  throw SyntaxError(offset, formatted("'{}' is not a !!{}; change the value or remove the tag", text, type));
}

Json as_sent(const Json& number) {
  constexpr double kLimit = 0x1p63;
  if (number.is_number_unsigned()) {
    const bool fits = number.get<uint64_t>() <= std::numeric_limits<int64_t>::max();
    return fits ? Json(number.get<int64_t>()) : Json(number.get<double>());
  }
  if (!number.is_number_float()) return number;
  const auto value = number.get<double>();
  return std::abs(value) < kLimit && std::trunc(value) == value ? Json(static_cast<int64_t>(value)) : number;
}

std::string key_name(const Json& key, size_t offset) {
  if (key.is_string()) return key.get<std::string>();
  if (key.is_number_float()) return float_key(key.get<float>());
  if (key.is_null()) throw SyntaxError(offset, "a key must not be empty or null; put it in quotes");
  if (key.is_structured()) {
    throw SyntaxError(offset,
                      "a key must not be a list or a mapping; quote text that starts with '{' or '['");
  }
  return key.dump();
}

}  // namespace deepscale::yaml
