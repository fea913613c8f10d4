#pragma once

#include <map>
#include <string>
#include <vector>

namespace deepscale {

/// This process's environment as NAME=VALUE entries, with `changes` on top.
std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes);

/// The null-terminated array that exec takes. It points into `texts`.
std::vector<char*> pointers_to(const std::vector<std::string>& texts);

}  // namespace deepscale
