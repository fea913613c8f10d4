#pragma once

#include "lib/storage/file.h"

namespace deepscale {

/// A new folder that only this user can enter, removed with this object.
class ScratchFolder {
 public:
  explicit ScratchFolder(const fs::path& parent = fs::temp_directory_path());
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace deepscale
