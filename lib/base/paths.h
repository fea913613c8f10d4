#pragma once

#include <filesystem>

namespace deepscale {

/// Whether the path is the folder or lies below it, by their names alone.
inline bool is_inside(const std::filesystem::path& path, const std::filesystem::path& folder) {
  const std::filesystem::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace deepscale
