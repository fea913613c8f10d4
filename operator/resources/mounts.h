#pragma once

#include "lib/base/json.h"
#include "lib/base/paths.h"

namespace deepscale::op {

/// The innermost of the container's mounts that holds `path`, or null.
inline Json mount_of(const Json& container, const std::filesystem::path& path) {
  Json innermost;
  for (const Json& mount : at_path(container, "volumeMounts")) {
    const std::string folder = text_at(mount, "mountPath");
    if (is_inside(path, folder) && folder.size() > text_at(innermost, "mountPath").size()) innermost = mount;
  }
  return innermost;
}

}  // namespace deepscale::op
