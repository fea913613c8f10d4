#include "cli/common/programs.h"

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/process/search_path.h"
#include "lib/storage/file.h"

namespace deepscale::cli {

std::string find_program(const std::string& name) {
  if (const auto beside = find_executable(fs::path(own_executable()).replace_filename(name))) return *beside;
  if (const auto on_path = find_executable(name)) return *on_path;
  throw InputError(
      formatted("{} is neither beside deepscale nor on the PATH. Build it with ./dev build, or "
                "install the packages (docs/install.md)",
                name));
}

}  // namespace deepscale::cli
