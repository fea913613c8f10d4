#pragma once

#include <string>
#include <vector>

#include "lib/storage/file.h"
#include "lib/storage/progress.h"

namespace deepscale {

/// What decode_text makes of a mapped file, converted a block at a time as it is read, so that the text may
/// be larger than memory. The file must outlive it.
class ConvertedText {
 public:
  /// Reads the whole file once, unless the file `index` has what that finds. It then writes the index, if the
  /// folder for it exists.
  ConvertedText(Bytes file, const fs::path& index, const OnProgress& on_progress);

  size_t size() const { return cuts_.back().converted; }
  std::string read(size_t offset, size_t count) const;

 private:
  struct Cut {
    size_t saved, converted;
  };

  void scan(const OnProgress& on_progress);
  bool load(const fs::path& index);
  std::string convert(size_t begin, size_t end) const;

  std::string_view saved_;
  std::vector<Cut> cuts_;  // between blocks, with both ends
};

}  // namespace deepscale
