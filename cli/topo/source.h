#pragma once

#include <optional>

#include "cli/topo/snapshot.h"

namespace deepscale::topo {

struct Source {
  std::optional<std::string> file;  ///< "-" is standard input. Without one, the live cluster is read.
  std::optional<std::string> kubeconfig;
  std::optional<std::string> context;
  std::vector<std::string> levels;
};

/// Throws InputError, or filesystem_error for a file that cannot be read.
Snapshot load_snapshot(const Source& source);

}  // namespace deepscale::topo
