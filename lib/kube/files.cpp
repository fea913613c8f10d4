#include "lib/kube/files.h"

#include "lib/base/error.h"
#include "lib/storage/file.h"

namespace deepscale::kube {

std::string read_file(const std::filesystem::path& path, const std::string& place) {
  try {
    return deepscale::read_file(path, size_t{64} << 20);
  } catch (const fs::filesystem_error& error) {
    throw InputError(place + ": cannot read " + describe(error));
  }
}

std::string read_word(const std::filesystem::path& path, const std::string& place) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::string content = read_file(path, place);
  const size_t first = content.find_first_not_of(kSpace);
  if (first == std::string::npos) throw InputError(place + ": " + path.string() + " is empty");
  return content.substr(first, content.find_last_not_of(kSpace) + 1 - first);
}

}  // namespace deepscale::kube
