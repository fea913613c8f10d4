#include "lib/job/inputs.h"

#include <algorithm>
#include <cmath>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale {
namespace {

constexpr std::string_view kNameLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789-";
constexpr std::string_view kFirstLetters = kNameLetters.substr(0, kNameLetters.find('0'));
constexpr size_t kLongestInputName = 63;
constexpr size_t kLargestFilled = 2 << 20;

bool suits_type(const Json& value, const std::string& type) {
  if (type == "integer") return value.is_number_integer();
  if (type == "number") return value.is_number();
  if (type == "boolean") return value.is_boolean();
  if (!value.is_string()) return false;
  const auto& text = value.get_ref<const std::string&>();
  return text.find('\0') == std::string::npos && (type == "string" || !text.empty());
}

Input parse_input(const Fields& fields, const std::string& name) {
  const std::string type =
      fields.choice("type", {"integer", "number", "boolean", "string", "path"}, fields.text("type"));
  if (!fields.has("value")) fields.fail("value", formatted("is missing. Give it, or --input {}=VALUE", name));
  const Json& value = fields.raw("value");
  if (!suits_type(value, type)) {
    const bool needs_quotes = (type == "string" || type == "path") && !value.is_string();
    fields.fail("value", formatted("must be {} {}, not {}{}", type == "integer" ? "an" : "a", type,
                                   shorten(to_text(value), 60), needs_quotes ? ". Put it in quotes" : ""));
  }
  return {value, type == "path"};
}

template <typename Number>
Json number_or_text(const std::string& text) {
  const auto number = parse_number<Number>(text);
  return number && std::isfinite(static_cast<double>(*number)) ? Json(*number) : Json(text);
}

/// The name in the {NAME} that `text` starts with, or nothing.
std::string_view placeholder_at(std::string_view text) {
  if (text.size() < 3 || text[0] != '{' || kFirstLetters.find(text[1]) == std::string_view::npos) return {};
  size_t end = 1;
  while (end < text.size() && (text[end] == '.' || kNameLetters.find(text[end]) != std::string_view::npos))
    ++end;
  return text.substr(end).starts_with('}') ? text.substr(1, end - 1) : std::string_view();
}

const Json& placeholder_value(std::string_view name, const Placeholders& values, std::string_view place) {
  if (const auto found = values.find(std::string(name)); found != values.end()) return found->second;
  std::vector<std::string_view> known;
  for (const auto& [each, value] : values) known.push_back(each);
  const std::string nearest = nearest_word(name, known);
  const std::string hint = nearest.empty()
                               ? "Those here are " + join({known.begin(), known.end()}, ", ") + "."
                               : "Did you mean {" + nearest + "}?";
  throw InputError(formatted("{0}: unknown placeholder {{{1}}}. {2} For the text itself write {{{{{1}}}}}",
                             place, shorten(name, 80), hint));
}

/// A placeholder that is repeated multiplies its value, in the operator too.
void check_filled_size(size_t size, std::string_view place) {
  if (size <= kLargestFilled) return;
  throw InputError(
      formatted("{}: placeholders make it larger than {} MiB. Put the bulk in a file, and give its path",
                place, kLargestFilled >> 20));
}

void fill_in_place(Json& value, const Placeholders& values, const std::string& place, size_t& filled) {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    const std::string_view name = placeholder_at(text);
    const bool is_alone = !name.empty() && name.size() + 2 == text.size();
    value = is_alone ? placeholder_value(name, values, place) : Json(fill_text(text, values, place));
    if (value.is_string()) filled += value.get_ref<const std::string&>().size();
    check_filled_size(filled, place);
  } else if (value.is_structured()) {
    for (const auto& item : value.items())
      fill_in_place(item.value(), values, shorten(place + "." + item.key(), 300), filled);
  }
}

}  // namespace

Inputs parse_inputs(const Fields& spec) {
  const Fields fields = spec.object("inputs");
  Inputs inputs;
  for (const auto& [name, value] : spec.raw("inputs").items()) {
    if (name.empty() || name.size() > kLongestInputName ||
        name.find_first_not_of(kNameLetters) != std::string::npos) {
      fields.fail(shorten(name, 80),
                  formatted("a name must be at most {} letters, digits, - and _", kLongestInputName));
    }
    inputs[name] = parse_input(fields.object(name, {"type", "value", "description"}), name);
  }
  return inputs;
}

Json input_from_text(std::string_view type, const std::string& text) {
  if (type == "boolean" && (text == "true" || text == "false")) return text == "true";
  if (type != "integer" && type != "number") return text;
  // A whole number stays one, as it does in a job's file.
  const Json whole = number_or_text<int64_t>(text);
  return type == "integer" || whole.is_number() ? whole : number_or_text<double>(text);
}

std::string fill_text(std::string_view text, const Placeholders& values, std::string_view place) {
  std::string filled;
  for (size_t at = 0; at < text.size();) {
    const std::string_view quoted = text[at] == '{' ? placeholder_at(text.substr(at + 1)) : "";
    const std::string_view name = placeholder_at(text.substr(at));
    if (!quoted.empty() && text.substr(at + quoted.size() + 3).starts_with('}')) {
      if (filled.ends_with('$') && quoted.starts_with("inputs."))  // as in a job copied from Azure ML
        throw InputError(formatted("{0}: write {{{1}}}, not ${{{{{1}}}}}", place, shorten(quoted, 80)));
      filled += text.substr(at + 1, quoted.size() + 2);
      at += quoted.size() + 4;
    } else if (!name.empty() && (at == 0 || text[at - 1] != '$')) {
      const Json& value = placeholder_value(name, values, place);
      filled += value.is_string() ? value.get<std::string>() : to_text(value);
      check_filled_size(filled.size(), place);
      at += name.size() + 2;
    } else {
      filled += text[at++];
    }
  }
  return filled;
}

Json fill_json(Json value, const Placeholders& values, const std::string& place) {
  size_t filled = 0;
  fill_in_place(value, values, place, filled);
  return value;
}

}  // namespace deepscale
