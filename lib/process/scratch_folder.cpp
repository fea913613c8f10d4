#include "lib/process/scratch_folder.h"

#include <unistd.h>

namespace deepscale {

ScratchFolder::ScratchFolder(const fs::path& parent) {
  std::string name = parent / "deepscale-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw fs::filesystem_error("mkdtemp", name, {errno, std::generic_category()});
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace deepscale
