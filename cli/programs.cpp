#include "cli/programs.h"

#include <unistd.h>

#include "core/error.h"
#include "core/format.h"
#include "formats/files/file.h"

namespace deepscale::cli {

std::string find_program(const std::string& name) {
  const char* path = std::getenv("PATH");
  const std::string folders =
      fs::read_symlink("/proc/self/exe").parent_path().string() + ":" + (path ? path : "");
  for (size_t begin = 0; begin < folders.size();) {
    const size_t end = std::min(folders.find(':', begin), folders.size());
    const fs::path candidate = fs::path(folders.substr(begin, end - begin)) / name;
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
    begin = end + 1;
  }
  throw InputError(
      formatted("{} is neither beside deepscale nor on the PATH. Build it with ./dev build", name));
}

}  // namespace deepscale::cli
