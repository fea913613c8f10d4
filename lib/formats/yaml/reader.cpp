#include "yaml/reader.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "core/error.h"
#include "core/format.h"
#include "yaml/document.h"
#include "yaml/encoding.h"
#include "yaml/scalar.h"
#include "yaml/syntax_error.h"

namespace deepscale {
namespace {

using yaml::SyntaxError;

constexpr std::string_view kSpace = " \t\n";

struct Document {
  Json value;
  size_t offset;
};

// False if the value nests too deep.
bool convert_numbers(Json& value, size_t depth) {
  if (value.is_number()) value = yaml::as_sent(value);
  if (!value.is_structured()) return true;
  return depth < yaml::kMaxDepth &&
         std::ranges::all_of(value, [&](Json& child) { return convert_numbers(child, depth + 1); });
}

// JSON objects, one after another. They get their own parser because YAML lacks surrogate pairs.
std::optional<std::vector<Document>> read_json_stream(const std::string& text) {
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
    if (!convert_numbers(value, 0)) {
      throw SyntaxError(at, formatted("lists and mappings nest more than {} deep", yaml::kMaxDepth));
    }
    documents.push_back({std::move(value), at});
  }
  return documents;
}

// kubectl cuts the text at every line that starts with "---", before any parser sees it.
std::vector<Document> read_yaml_stream(std::string_view text) {
  yaml::check_characters(text);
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
  return formatted("{}:{}", std::ranges::count(before, '\n') + 1,
                   std::ranges::count_if(line, starts_character) + 1);
}

std::vector<Json> parse(std::string_view bytes, const std::string& source_name, bool only_one) {
  std::string text = yaml::valid_utf8(yaml::decode_file(bytes));
  if (!text.ends_with('\n')) text += '\n';  // as kubectl does, which shows in a final block scalar
  try {
    auto documents = read_json_stream(text);
    if (!documents) documents = read_yaml_stream(text);
    if (only_one && documents->size() > 1) {
      throw SyntaxError((*documents)[1].offset, "a second document starts here; this file may hold only one");
    }
    std::vector<Json> values;
    for (Document& document : *documents) values.push_back(std::move(document.value));
    return values;
  } catch (const SyntaxError& error) {
    throw InputError(formatted("{}:{}: {}", source_name, position(text, error.offset()), error.what()));
  }
}

}  // namespace

std::vector<Json> parse_yaml_documents(std::string_view text, const std::string& source_name) {
  return parse(text, source_name, false);
}

Json parse_yaml(std::string_view text, const std::string& source_name) {
  std::vector<Json> values = parse(text, source_name, true);
  return values.empty() ? Json() : std::move(values.front());
}

}  // namespace deepscale
