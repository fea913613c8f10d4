#pragma once

namespace deepscale {

/// Trains as the rank that the environment describes, and ends the process with a code of rank_protocol.h.
[[noreturn]] void rank_main();

}  // namespace deepscale
