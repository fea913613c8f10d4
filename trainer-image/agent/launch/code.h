#pragma once

#include <set>
#include <vector>

#include "lib/storage/file.h"

namespace deepscale::agent {

/// The files and folders in a mounted ConfigMap, without the kubelet's own.
std::vector<fs::path> mounted_entries(const fs::path& folder);

/// The files that were last unpacked into the folder, relative to it.
std::set<fs::path> unpacked_files(const fs::path& folder);

/// Makes `folder` hold the code that is mounted at `mount` in place of an earlier job's, and keeps what
/// programs wrote there. It also gets links to the top-level entries of `volume`, unless that is the root.
/// All nodes may do this at once.
void unpack_code(const fs::path& mount, const fs::path& folder, const fs::path& volume);

}  // namespace deepscale::agent
