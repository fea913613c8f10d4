#pragma once

// A job's model/ is also where its user works. So a record tells the files that an export wrote from all
// others, and only those are ever replaced or removed.

#include <string>
#include <vector>

#include "lib/formats/output/generation.h"

namespace deepscale {

/// Whether model/ has had the export of that checkpoint, and lacks none of its files. `companions` is a
/// checksum of the files that an export copies.
bool is_exported(const OutputFolder& folder, int64_t step, const std::string& companions = "");

/// Moves the staged export of that checkpoint into model/, which never loads as a mix of two. Returns the new
/// names of the user's files that stood in the way.
std::vector<fs::path> publish_model(const Generation& generation, int64_t step,
                                    const std::string& companions = "");

}  // namespace deepscale
