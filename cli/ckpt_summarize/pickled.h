#pragma once

#include "cli/ckpt_summarize/summary.h"
#include "lib/formats/pickle/pickle.h"

namespace deepscale::inspect {

/// Appends what a pickle's root holds, starting at `depth`. Shared parts are listed once. Throws InputError,
/// without the file's name, if it is nested too deep or too large.
void list_pickled(const Pickled& root, int depth, std::vector<Entry>& entries);

}  // namespace deepscale::inspect
