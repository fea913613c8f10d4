#include "cli/common/api_rules.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "crd_text.h"
#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/formats/yaml/reader.h"

namespace deepscale::cli {
namespace {

int64_t extent_of(const Json& value) {
  if (value.is_number_integer()) return value;
  if (!value.is_string()) return std::ssize(value);
  return std::ranges::count_if(text_at(value, ""), [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// In the path, "*" stands for an item of a list or mapping.
void check_bounds(const Json& value, const Json& schema, const std::string& path) {
  if (value.is_null() || !schema.is_object()) return;
  for (const char* bound : {"maxLength", "maxItems", "maxProperties", "maximum"}) {
    if (const int64_t most = integer_at(schema, bound, INT64_MAX); extent_of(value) > most)
      throw InputError(
          formatted("{}: its size is {}, and the API server takes at most {}", path, extent_of(value), most));
  }
  for (const auto& [name, field] : at_path(schema, "properties").items())
    check_bounds(at_path(value, name), field, path + "." + name);
  for (const Json& item : value)
    check_bounds(item, at_path(schema, value.is_array() ? "items" : "additionalProperties"), path + ".*");
}

bool is_alphanumeric(unsigned char letter) { return std::isalnum(letter) != 0; }

/// Letters and digits, with `marks` allowed between them.
bool is_word(std::string_view text, std::string_view marks) {
  return !text.empty() && is_alphanumeric(text.front()) && is_alphanumeric(text.back()) &&
         std::ranges::all_of(text, [&](char letter) {
           return is_alphanumeric(letter) || marks.find(letter) != std::string_view::npos;
         });
}

bool is_label_word(std::string_view text) { return text.size() <= 63 && is_word(text, "-_."); }

bool has_capitals(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char letter) { return std::isupper(letter) != 0; });
}

bool is_qualified_name(std::string_view key, bool takes_capitals) {
  const size_t slash = key.find('/');
  if (slash == std::string_view::npos) return is_label_word(key);
  const std::string_view domain = key.substr(0, slash);
  const auto is_part = [](const auto& part) { return is_word({part.begin(), part.end()}, "-"); };
  return is_label_word(key.substr(slash + 1)) && !domain.empty() && domain.size() <= 253 &&
         (takes_capitals || !has_capitals(domain)) &&
         std::ranges::all_of(std::views::split(domain, '.'), is_part);
}

void check_mapping_of_texts(const Json& job, const std::string& path, bool are_labels) {
  const Json& mapping = at_path(job, path);
  if (!mapping.is_null() && !mapping.is_object()) throw InputError(path + ": must be a mapping of texts");
  for (const auto& [key, value] : mapping.items()) {
    const std::string text = text_at(value, "");
    const char* problem = nullptr;
    if (!value.is_string() && !value.is_null()) {
      problem = "must be text. Put the value in quotes";
    } else if (!is_qualified_name(key, !are_labels)) {
      problem =
          "a key must be like name or example.com/name, with at most 63 letters, digits and inner - _ .";
    } else if (are_labels && !text.empty() && !is_label_word(text)) {
      problem =
          "a label's value must be at most 63 letters, digits and inner - _ . Use an annotation for others";
    }
    if (problem != nullptr) throw InputError(formatted("{}.{}: {}", path, shorten(key, 80), problem));
  }
}

void check_namespace(const Json& value) {
  const std::string name = text_at(value, "");
  if (value.is_null() || value == Json("") ||
      (name.size() <= 63 && is_word(name, "-") && !has_capitals(name)))
    return;
  throw InputError(
      "metadata.namespace: must be text of at most 63 lower-case letters, digits and inner dashes");
}

void check_digits_of_duration(const Json& job, std::string_view path) {
  int digits = 0;
  for (const unsigned char letter : text_at(job, path)) {
    digits = std::isdigit(letter) != 0 ? digits + 1 : 0;
    if (digits > 6) throw InputError(formatted("{}: a number may have 6 digits. Use a larger unit", path));
  }
}

}  // namespace

void check_api_rules(const Json& job) {
  check_mapping_of_texts(job, "metadata.labels", true);
  check_mapping_of_texts(job, "metadata.annotations", false);
  check_namespace(at_path(job, "metadata.namespace"));
  static const Json crd = parse_yaml(kCrdText, "crds/deepscalejobs.yaml");
  check_bounds(at_path(job, "spec"),
               at_path(at_path(crd, "spec.versions").at(0), "schema.openAPIV3Schema.properties.spec"),
               "spec");
  check_digits_of_duration(job, "spec.recovery.nodeTimeout");
  check_digits_of_duration(job, "spec.recovery.hangTimeout");
}

}  // namespace deepscale::cli
