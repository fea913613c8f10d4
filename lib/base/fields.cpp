#include "lib/base/fields.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/numbers.h"
#include "lib/base/text.h"

namespace deepscale {
namespace {

std::string shown(const Json& value) { return shorten(to_text(value), 60); }

std::string listed(const Fields::Names& names) { return join({names.begin(), names.end()}, ", "); }

}  // namespace

Fields::Fields(const Json& object, std::string path) : object_(&object), path_(std::move(path)) {
  if (!object.is_null() && !object.is_object()) {
    throw InputError(formatted("{}{}must be a mapping of fields, not {}", path_, path_.empty() ? "" : ": ",
                               shown(object)));
  }
}

void Fields::allow_only(const Names& known) const {
  for (const auto& [key, value] : object_->items()) {
    if (std::ranges::find(known, key) != known.end()) continue;
    const std::string nearest = nearest_word(key, known);
    fail(shorten(key, 60), nearest.empty() ? "unknown field. The fields here are " + listed(known)
                                           : "unknown field. Did you mean " + nearest + "?");
  }
}

const Json& Fields::raw(std::string_view key) const { return at_path(*object_, key); }

Fields Fields::object(std::string_view key) const { return {raw(key), path_of(key)}; }

Fields Fields::object(std::string_view key, const Names& known) const {
  Fields fields = object(key);
  fields.allow_only(known);
  return fields;
}

int64_t Fields::integer(std::string_view key, int64_t least, std::optional<int64_t> fallback,
                        int64_t most) const {
  const Json& value = raw(key);
  if (value.is_null() && fallback) return *fallback;
  const bool too_wide = value.is_number_unsigned() && value.get<int64_t>() < 0;
  if (!value.is_number_integer() || too_wide || value.get<int64_t>() < least || value.get<int64_t>() > most) {
    expect(key, formatted("a whole number from {} to {}", least, most));
  }
  return value.get<int64_t>();
}

double Fields::non_negative(std::string_view key, std::optional<double> fallback) const {
  const Json& value = raw(key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number() || value.get<double>() < 0) expect(key, "a number, 0 or more");
  return value.get<double>();
}

double Fields::positive(std::string_view key, std::optional<double> fallback) const {
  const Json& value = raw(key);
  if (value.is_null() && fallback) return *fallback;
  if (!value.is_number() || value.get<double>() <= 0) expect(key, "a number above 0");
  return value.get<double>();
}

bool Fields::flag(std::string_view key, bool fallback) const {
  if (!has(key)) return fallback;
  if (!raw(key).is_boolean()) expect(key, "true or false");
  return raw(key).get<bool>();
}

std::string Fields::text(std::string_view key, std::optional<std::string_view> fallback) const {
  if (!has(key) && fallback) return std::string(*fallback);
  std::string value = text_at(*object_, key);
  if (value.empty() || value.find('\0') != std::string::npos) expect(key, "text that is not empty");
  return value;
}

std::vector<std::string> Fields::texts(std::string_view key) const {
  if (has(key) && !raw(key).is_array()) expect(key, "a list of texts");
  std::vector<std::string> all;
  for (const Json& item : raw(key)) {
    if (!item.is_string() || item.get_ref<const std::string&>().find('\0') != std::string::npos) {
      fail(formatted("{}[{}]", key, all.size()),
           formatted("must be text, not {}. Put it in quotes", shown(item)));
    }
    all.push_back(item);
  }
  return all;
}

std::string Fields::choice(std::string_view key, const Names& choices, std::string_view fallback) const {
  if (!has(key)) return std::string(fallback);
  std::string value = text_at(*object_, key);
  if (std::ranges::find(choices, value) == choices.end()) expect(key, "one of " + listed(choices));
  return value;
}

void Fields::refuse_unbuilt(std::string_view key, const Json& harmless) const {
  if (!has(key) || raw(key) == harmless) return;
  fail(key, harmless.is_null() ? "not built yet. Remove it"
                               : formatted("{} is not built yet. Remove it or set it to {}", shown(raw(key)),
                                           shown(harmless)));
}

void Fields::fail(std::string_view key, std::string_view problem) const {
  throw InputError(formatted("{}: {}", path_of(key), problem));
}

std::string Fields::path_of(std::string_view key) const {
  return path_.empty() ? std::string(key) : formatted("{}.{}", path_, key);
}

void Fields::expect(std::string_view key, std::string_view wanted) const {
  const bool is_quoted = raw(key).is_string() && without_quotes(raw(key)).is_number();
  const bool is_number_wanted = wanted.find("number") != std::string_view::npos;
  const char* remedy = is_quoted && is_number_wanted ? ". Write it without quotes" : "";
  fail(key, has(key) ? formatted("must be {}, not {}{}", wanted, shown(raw(key)), remedy)
                     : formatted("is required, and must be {}", wanted));
}

}  // namespace deepscale
