#pragma once

#include <optional>
#include <string>

namespace deepscale::kube {

std::string to_base64(const std::string& bytes);

/// Ignores white space. Returns nothing if the text is not base64.
std::optional<std::string> from_base64(std::string text);

}  // namespace deepscale::kube
