#pragma once

#include "lib/job/work.h"
#include "lib/storage/file.h"

namespace deepscale::agent {

/// The path of the last complete match in natural order, in which checkpoint-10 follows checkpoint-9. Empty
/// if there is none. A `complete_when` that ends in .json must also parse, since programs die while they
/// write it.
std::string newest_checkpoint(const fs::path& output, const ResumeSpec& resume);

}  // namespace deepscale::agent
