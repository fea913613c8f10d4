#pragma once

#include <filesystem>
#include <string>

namespace deepscale::kube {

/// The content of a small file. Throws InputError, whose message starts with `place`.
std::string read_file(const std::filesystem::path& path, const std::string& place);

/// The same without the white space around it; a file that holds nothing else is an error.
std::string read_word(const std::filesystem::path& path, const std::string& place);

}  // namespace deepscale::kube
