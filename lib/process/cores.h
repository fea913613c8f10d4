#pragma once

namespace deepscale {

/// How many cores this process may run on.
int usable_cores();

}  // namespace deepscale
