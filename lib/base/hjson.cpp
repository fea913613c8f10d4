#include "lib/base/hjson.h"

#include <algorithm>

#include "lib/base/encoding.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

namespace deepscale::deepspeed {
namespace {

constexpr int kDeepestNesting = 64;

std::string_view without_end_blanks(std::string_view text) {
  return text.substr(0, text.find_last_not_of(" \t\n") + 1);
}

class HjsonReader {
 public:
  HjsonReader(std::string_view text, std::string_view source, bool is_for_deepspeed)
      : text_(decode_text(std::string(text))), source_(source), is_for_deepspeed_(is_for_deepspeed) {}

  Json document() {
    if (const size_t zero = text_.find('\0'); zero != std::string::npos) {
      fail(zero, "is binary, or UTF-16 without a byte order mark. Save the config as UTF-8 text");
    }
    skip_blanks();
    if (is_at_end()) fail(at_, "is empty. A config is an object, as in {\"key\": 8}");
    if (looks_at("[")) fail(at_, "is a list. A config is an object, as in {\"key\": 8}");
    Json config = object(0);
    if (!is_at_end()) fail(at_, "there is more after the config's closing }. Look for one } too many above");
    return config;
  }

 private:
  [[noreturn]] void fail(size_t place, std::string_view problem) const {
    throw InputError(formatted("{}:{}: {}", source_, line_at(text_, place), problem));
  }

  bool is_at_end() const { return at_ >= text_.size(); }
  bool looks_at(std::string_view start) const { return text_.compare(at_, start.size(), start) == 0; }
  bool looks_at_comment() const { return looks_at("#") || looks_at("//") || looks_at("/*"); }
  size_t end_of_line() const { return std::min(text_.find('\n', at_), text_.size()); }

  void skip_blanks() {
    while (true) {
      at_ = std::min(text_.find_first_not_of(" \t\n", at_), text_.size());
      if (!looks_at_comment()) return;
      if (!looks_at("/*")) {
        at_ = end_of_line();
      } else if (const size_t end = text_.find("*/", at_ + 2); end != std::string::npos) {
        at_ = end + 2;
      } else {
        fail(at_, "this comment has no closing */");
      }
    }
  }

  /// Steps over `mark` and the blanks after it, if it comes next.
  bool take(std::string_view mark) {
    if (!looks_at(mark)) return false;
    at_ += mark.size();
    skip_blanks();
    return true;
  }

  Json value(int depth) {
    if (depth > kDeepestNesting) fail(at_, formatted("is nested more than {} deep", kDeepestNesting));
    if (is_at_end()) fail(at_, "the text ends where a value should be");
    if (looks_at("{")) return object(depth);
    if (looks_at("[")) return list(depth);
    Json scalar = looks_at("'''")                   ? Json(multiline_text())
                  : looks_at("\"") || looks_at("'") ? Json(quoted_text())
                                                    : bare_value();
    skip_blanks();
    return scalar;
  }

  /// Only the outermost may lack its braces.
  Json object(int depth) {
    const size_t start = at_;
    const bool has_braces = take("{");
    Json result = Json::object();
    while (!(has_braces ? take("}") : is_at_end())) {
      if (is_at_end()) fail(start, "this { is never closed" + swallowed_hint());
      const size_t place = at_;
      const std::string name = key();
      Json item = value(depth + 1);
      if (result.contains(name) && (is_for_deepspeed_ || result[name] != item)) {
        fail(place, formatted("{} is given twice. Remove one", to_text(shorten(name, 60))));
      }
      result[name] = std::move(item);
      take(",");
    }
    return result;
  }

  Json list(int depth) {
    const size_t start = at_;
    take("[");
    Json result = Json::array();
    while (!take("]")) {
      if (is_at_end() || looks_at("}") || looks_at(":")) {
        fail(start, "this [ is never closed" + swallowed_hint());
      }
      result.push_back(value(depth + 1));
      take(",");
    }
    return result;
  }

  std::string swallowed_hint() const {
    if (swallowed_.empty()) return "";
    return formatted(". Text without quotes runs to the end of its line, so {} is one value",
                     to_text(shorten(swallowed_, 60)));
  }

  std::string key() {
    const size_t start = at_;
    std::string name;
    if (looks_at("\"") || looks_at("'")) {
      name = quoted_text();
    } else {
      at_ = std::min(text_.find_first_of(":{}[], \t\n", at_), text_.size());
      name = text_.substr(start, at_ - start);
      if (name.empty()) fail(start, formatted("found {} where a key should be", text_[at_]));
    }
    skip_blanks();
    if (!take(":")) fail(start, formatted("the key {} must be followed by :", to_text(shorten(name, 60))));
    return name;
  }

  Json bare_value() {
    if (std::string_view("}],:").find(text_[at_]) != std::string_view::npos) {
      fail(at_, formatted("found {} where a value should be", text_[at_]));
    }
    const size_t start = at_;
    const auto so_far = [&] {
      return without_end_blanks(std::string_view(text_).substr(start, at_ - start));
    };
    while (!is_at_end() && !looks_at_comment() &&
           std::string_view(",}]\n").find(text_[at_]) == std::string::npos)
      ++at_;
    Json literal = Json::parse(so_far(), nullptr, /*allow_exceptions=*/false);
    if (!literal.is_discarded()) return literal;
    // It would run to the end of its line, and swallow any keys there.
    if (!is_for_deepspeed_)
      fail(start, formatted("{} is no number, true, false or null. Put text in quotes",
                            to_text(shorten(so_far(), 60))));
    at_ = end_of_line();
    if (so_far().find_first_of("}]") != std::string_view::npos) swallowed_ = so_far();
    return so_far();
  }

  /// Spells it as JSON does, for the JSON library to undo the escapes.
  std::string quoted_text() {
    const size_t start = at_;
    const char quote = text_[at_++];
    std::string json = "\"";
    for (; !looks_at({&quote, 1}); ++at_) {
      if (is_at_end() || looks_at("\n")) fail(start, "this text has no closing quote on its line");
      if (looks_at("\\'")) {
        ++at_;
      } else if (looks_at("\\") && at_ + 1 < text_.size()) {
        json += text_[at_++];
      } else if (looks_at("\"")) {
        json += '\\';
      }
      json += text_[at_];
    }
    ++at_;
    const Json text = Json::parse(json + '"', nullptr, /*allow_exceptions=*/false);
    if (!text.is_string()) {
      fail(start,
           "this text holds a bad escape, a tab, or bytes that are not UTF-8. Write a backslash as \\\\, and "
           "save the file as UTF-8");
    }
    return text.get<std::string>();
  }

  /// Each line loses as much of its indent as the opening mark has.
  std::string multiline_text() {
    const size_t end = text_.find("'''", at_ + 3);
    if (end == std::string::npos) fail(at_, "this text has no closing '''");
    // Looking back for each of many texts on one line would take quadratic time.
    const bool has_lines =
        std::string_view(text_).substr(at_, end - at_).find('\n') != std::string_view::npos;
    const size_t indent = has_lines ? at_ - (text_.rfind('\n', at_) + 1) : 0;
    const size_t first = text_.find_first_not_of(" \t", at_ + 3);
    std::string result;
    for (at_ = first; at_ < end;) {
      if (at_ != first || !looks_at("\n")) result += text_[at_];
      if (text_[at_++] == '\n') at_ = std::min(text_.find_first_not_of(" \t", at_), at_ + indent);
    }
    at_ = end + 3;
    if (result.ends_with('\n')) result.pop_back();
    return result;
  }

  std::string text_;
  std::string_view source_;
  bool is_for_deepspeed_;
  size_t at_ = 0;
  std::string swallowed_;  // the latest bare text that holds a closing bracket
};

}  // namespace

Json parse_config(std::string_view text, std::string_view source) {
  return with_whole_numbers(HjsonReader(text, source, true).document());
}

Json parse_hjson(std::string_view text, std::string_view source) {
  return HjsonReader(text, source, false).document();
}

}  // namespace deepscale::deepspeed
