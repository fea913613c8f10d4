#include "lib/base/numbers.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "lib/base/text.h"

namespace deepscale {

Json without_quotes(Json value) {
  if (value.is_structured()) {
    for (Json& item : value) item = without_quotes(std::move(item));
  } else if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    if (text.find_first_of("[{") != std::string::npos) return value;
    Json literal = Json::parse(lower_case(text), nullptr, /*allow_exceptions=*/false);
    if (literal.is_number() || literal.is_boolean()) return literal;
  }
  return value;
}

Json with_whole_numbers(Json value) {
  if (value.is_structured()) {
    for (Json& item : value) item = with_whole_numbers(std::move(item));
  } else if (value.is_number_float()) {
    const auto number = value.get<double>();
    if (std::trunc(number) == number && std::abs(number) < 1e10) return static_cast<int64_t>(number);
  }
  return value;
}

Json with_typed_values(Json value) { return with_whole_numbers(without_quotes(std::move(value))); }

int64_t exact_int64(const Json& value) {
  if (!value.is_number_integer() || (value.is_number_unsigned() && value.get<int64_t>() < 0))
    throw Json::type_error::create(302, "type must be an integer of 64 bits", &value);
  return value;
}

int exact_int(const Json& value) {
  if (!std::in_range<int>(exact_int64(value)))
    throw Json::type_error::create(302, "type must be an integer of 32 bits", &value);
  return value;
}

}  // namespace deepscale
