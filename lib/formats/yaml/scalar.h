#pragma once

#include <string>

#include "lib/base/json.h"

namespace deepscale::yaml {

/// The value that go-yaml v2, which kubectl uses, gives a scalar. The tag is "?" for a plain scalar, "!"
/// for a quoted or block one, or else explicit and in full. The number may be infinite or NaN.
/// Throws SyntaxError at `offset` if the text does not suit an explicit tag.
Json resolve_scalar(const std::string& text, const std::string& tag, size_t offset);

/// The number as it reaches the API server: an integer if it is whole and fits 64 signed bits.
Json as_sent(const Json& number);

/// The name that a resolved scalar has as a key. Throws SyntaxError at `offset` if it cannot be one.
std::string key_name(const Json& key, size_t offset);

}  // namespace deepscale::yaml
