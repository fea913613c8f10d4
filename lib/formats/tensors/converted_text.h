#pragma once

#include <string>
#include <vector>

#include "lib/storage/file.h"

namespace deepscale {

/// What decode_text makes of a mapped file, converted a block at a time as it is read, so that the text may
/// be larger than memory. The file must outlive it.
class ConvertedText {
 public:
  /// Reads the whole file once.
  explicit ConvertedText(Bytes file);

  size_t size() const { return cuts_.back().converted; }
  std::string read(size_t offset, size_t count) const;

 private:
  struct Cut {
    size_t saved, converted;
  };

  size_t block_end(size_t begin) const;
  std::string convert(size_t begin, size_t end) const;

  std::string_view saved_;
  std::string_view mark_;  // of the byte order
  std::vector<Cut> cuts_;  // between blocks, with both ends
};

}  // namespace deepscale
