#pragma once

#include "lib/base/json.h"

namespace deepscale::deepspeed {

/// `config` with `overrides`, a mapping (or null) from dotted paths such as "optimizer.params.lr" to values.
/// Missing sections are made, a number in a path picks an item of a list, a mapping is merged into the one
/// that is there, and null removes the key. Throws an InputError that names the override.
Json with_overrides(Json config, const Json& overrides);

}  // namespace deepscale::deepspeed
