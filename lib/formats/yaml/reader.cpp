#include "lib/formats/yaml/reader.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "lib/base/encoding.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/json_limits.h"
#include "lib/formats/yaml/document.h"
#include "lib/formats/yaml/scalar.h"
#include "lib/formats/yaml/syntax_error.h"

namespace deepscale {
namespace {

using yaml::SyntaxError;

constexpr std::string_view kSpace = " \t\n";

struct Document {
  Json value;
  size_t offset;
};

void convert_numbers(Json& value) {
  if (value.is_number()) value = yaml::as_sent(value);
  if (!value.is_structured()) return;
  for (Json& child : value) convert_numbers(child);
}

// JSON objects, one after another. They get their own parser because YAML lacks surrogate pairs.
std::optional<std::vector<Document>> read_json_stream(const std::string& text) {
  // The YAML parser then finds the place.
  if (!is_within(text, {.depth = yaml::kMaxDepth})) return std::nullopt;
  std::vector<Document> documents;
  std::istringstream stream(text);
  for (size_t at = text.find_first_not_of(kSpace); at != std::string::npos;
       at = text.find_first_not_of(kSpace, stream.tellg())) {
    if (text[at] != '{') return std::nullopt;
    Json value;
    try {
      stream >> value;
    } catch (const Json::exception&) {
      return std::nullopt;
    }
    convert_numbers(value);
    documents.push_back({std::move(value), at});
  }
  return documents;
}

void check_characters(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = *first_character(text.substr(at));
    const bool control = code < 0x20 || (code >= 0x7F && code <= 0x9F);
    if (control && code != '\t' && code != '\n' && code != 0x85) {
      throw SyntaxError(at, formatted("the control character U+{:04X} is not allowed; remove it, or save "
                                      "the file as UTF-8 text",
                                      static_cast<unsigned>(code)));
    }
    at += size;
  }
}

// kubectl cuts the text at every line that starts with "---", before any parser sees it.
std::vector<Document> read_yaml_stream(std::string_view text) {
  check_characters(text);
  std::vector<Document> documents;
  size_t start = 0;
  const auto read_until = [&](size_t end) {
    try {
      Json value = yaml::read_document(text.substr(start, end - start));
      if (!value.is_null()) documents.push_back({std::move(value), start});
    } catch (const SyntaxError& error) {
      throw SyntaxError(std::min(start + error.offset(), end), error.what());
    }
  };
  for (size_t at = 0; at < text.size();) {
    const size_t next_line = std::min(text.find('\n', at), text.size() - 1) + 1;
    const std::string_view line = text.substr(at, next_line - at);
    if (line.starts_with("---")) {
      const size_t rest = line.find_first_not_of(kSpace, 3);
      if (rest != std::string_view::npos && line[rest] != '#') {
        throw SyntaxError(at + rest, "only a comment may follow '---'; move this to the next line");
      }
      read_until(at);
      start = next_line;
    }
    at = next_line;
  }
  read_until(text.size());
  return documents;
}

std::string position(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
  return formatted("{}:{}", line_at(text, offset), std::ranges::count_if(line, starts_character) + 1);
}

}  // namespace

std::vector<YamlDocument> parse_yaml_stream(std::string_view bytes, const std::string& source_name) {
  std::string text = valid_utf8(decode_text(std::string(bytes)));
  if (!text.ends_with('\n')) text += '\n';  // as kubectl does, which shows in a final block scalar
  try {
    auto documents = read_json_stream(text);
    if (!documents) documents = read_yaml_stream(text);
    std::vector<YamlDocument> numbered;
    size_t line = 1;
    size_t counted = 0;
    for (Document& document : *documents) {
      line += std::count(text.data() + counted, text.data() + document.offset, '\n');
      counted = document.offset;
      numbered.push_back({std::move(document.value), line});
    }
    return numbered;
  } catch (const SyntaxError& error) {
    throw InputError(formatted("{}:{}: {}", source_name, position(text, error.offset()), error.what()));
  }
}

std::vector<Json> parse_yaml_documents(std::string_view bytes, const std::string& source_name) {
  std::vector<Json> values;
  for (YamlDocument& each : parse_yaml_stream(bytes, source_name)) values.push_back(std::move(each.value));
  return values;
}

Json parse_yaml(std::string_view bytes, const std::string& source_name) {
  std::vector<YamlDocument> documents = parse_yaml_stream(bytes, source_name);
  if (documents.size() > 1) {
    throw InputError(formatted("{}:{}:1: a second document starts here; this file may hold only one",
                               source_name, documents[1].line));
  }
  return documents.empty() ? Json() : std::move(documents.front().value);
}

}  // namespace deepscale
