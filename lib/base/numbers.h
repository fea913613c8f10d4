#pragma once

// Numbers in JSON: leniently where people wrote them, strictly where programs did.

#include "lib/base/json.h"

namespace deepscale {

/// With text such as "2", "1e-4" and "True" made a number or a flag, at any depth.
Json without_quotes(Json value);

/// With numbers such as 5e8 and 2.0 made integers, at any depth. As in Hjson, those from 1e10 on are left.
Json with_whole_numbers(Json value);

/// Both of these.
Json with_typed_values(Json value);

/// Throw Json::type_error for any value but an integer of that size. The library's own conversion of a
/// fraction such as 1e300 is undefined.
int64_t exact_int64(const Json& value);
int exact_int(const Json& value);

}  // namespace deepscale
