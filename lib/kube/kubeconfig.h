#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "lib/kube/config.h"

namespace deepscale::kube {

/// Merges the kubeconfig files and resolves `context`, or the current one if that is empty. Returns nothing
/// if the files define nothing and no context was asked for. Throws InputError.
std::optional<Config> read_kubeconfig(const std::vector<std::filesystem::path>& files,
                                      const std::string& context);

}  // namespace deepscale::kube
