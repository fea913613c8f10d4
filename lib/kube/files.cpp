#include "kube/files.h"

#include <array>
#include <cerrno>
#include <fstream>

#include "core/error.h"

namespace deepscale::kube {

std::string read_file(const std::filesystem::path& path, const std::string& place) {
  constexpr size_t kMaxBytes = size_t{64} << 20;
  std::ifstream file(path, std::ios::binary);
  std::string content;
  std::array<char, 4096> block{};
  while (file && content.size() <= kMaxBytes) {
    file.read(block.data(), block.size());
    content.append(block.data(), file.gcount());
  }
  if (file.eof()) return content;
  const std::string cause = file ? "it is larger than 64 MiB" : std::generic_category().message(errno);
  throw InputError(place + ": cannot read " + path.string() + ": " + cause);
}

std::string read_word(const std::filesystem::path& path, const std::string& place) {
  constexpr std::string_view kSpace = " \t\r\n";
  const std::string content = read_file(path, place);
  const size_t first = content.find_first_not_of(kSpace);
  if (first == std::string::npos) throw InputError(place + ": " + path.string() + " is empty");
  return content.substr(first, content.find_last_not_of(kSpace) + 1 - first);
}

}  // namespace deepscale::kube
