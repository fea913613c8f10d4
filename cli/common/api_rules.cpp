#include "cli/common/api_rules.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::cli {
namespace {

// The CRD's maxLength, maxItems, maxProperties and maximum, where parse_job has none as low. A test compares
// them. "*" stands for each item of a list or mapping.
constexpr std::pair<std::string_view, int64_t> kCrdBounds[] = {
    {"parallelism.tensor", 65536},
    {"parallelism.pipeline", 65536},
    {"parallelism.expert", 65536},
    {"placement.within", 317},
    {"volume.claimName", 253},
    {"volume.mountPath", 4096},
    {"outputDir", 4096},
    {"hostfilePath", 4096},
    {"recovery.nodeTimeout", 32},
    {"recovery.hangTimeout", 32},
    {"train.data.path", 4096},
    {"train.data.validationPath", 4096},
    {"launcherArgs", 256},
    {"launcherArgs.*", 4096},
    {"inputs", 256},
    {"inputs.*.description", 4096},
    {"deepspeedConfig.path", 4096},
    {"deepspeedConfig.configMap.name", 253},
    {"deepspeedConfig.configMap.key", 253},
    {"resumeFrom.glob", 4096},
    {"resumeFrom.completeWhen", 4096},
    {"resumeFrom.args", 256},
    {"resumeFrom.args.*", 4096},
    {"code.configMap", 253},
    {"code.items", 4096},
    {"code.items.*.key", 253},
    {"code.items.*.path", 1024},
};

int64_t extent_of(const Json& value) {
  if (value.is_number_integer()) return value;
  if (!value.is_string()) return std::ssize(value);
  return std::ranges::count_if(text_at(value, ""), [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// Of the values at the path, the largest number, or the most characters or items.
int64_t largest_extent(const Json& spec, std::string_view path) {
  const size_t star = path.find(".*");
  if (star == std::string_view::npos) return extent_of(at_path(spec, path));
  int64_t largest = 0;
  for (const Json& item : at_path(spec, path.substr(0, star)))
    largest = std::max(largest, extent_of(at_path(item, path.substr(std::min(star + 3, path.size())))));
  return largest;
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
  for (const auto& [path, most] : kCrdBounds) {
    if (const int64_t extent = largest_extent(at_path(job, "spec"), path); extent > most)
      throw InputError(
          formatted("spec.{}: its size is {}, and the API server takes at most {}", path, extent, most));
  }
  check_digits_of_duration(job, "spec.recovery.nodeTimeout");
  check_digits_of_duration(job, "spec.recovery.hangTimeout");
}

}  // namespace deepscale::cli
