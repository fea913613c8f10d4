#pragma once

#include <string_view>

#include "lib/base/json.h"

namespace deepscale::deepspeed {

/// No real config comes near it; callers read no more of a file.
inline constexpr size_t kLargestConfig = 1 << 20;

/// Reads the bytes of a config as DeepSpeed does: as Hjson, which allows comments, trailing commas and bare
/// keys, and makes a whole number of `5e8`. A repeated key is an error. Returns an object, or throws an
/// InputError that starts with "SOURCE:LINE:".
Json parse_config(std::string_view text, std::string_view source);

/// The same for a config that is not DeepSpeed's: 1.0 stays a fraction, text needs quotes, and a key may
/// repeat with one value.
Json parse_hjson(std::string_view text, std::string_view source);

}  // namespace deepscale::deepspeed
