#pragma once

#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/model/box.h"

namespace deepscale::inspect {

/// One key of a checkpoint and what it holds.
struct Entry {
  enum class Kind {
    kGroup,   ///< Its members follow, one deeper. `type` is "dict", "list", a class or a file's format.
    kTensor,  ///< `type` is its dtype.
    kValue,   ///< `type` is its class, if JSON has none like it.
    kRepeat,  ///< A group that was listed before, under the key in `value`.
  };

  int depth = 0;
  std::string key;
  Kind kind = Kind::kValue;
  std::string type;
  Json value;
  int64_t length = 0;  ///< Of a text or list of which `value` has only the start.
  Shape shape;
  int64_t bytes = 0;
  bool is_counted = true;  ///< Not if it has no data, or the same as an earlier tensor.
};

struct Summary {
  std::string path;
  std::string format;
  int64_t file_bytes = 0;
  std::vector<Entry> entries;  ///< Depth first.
};

/// Lists a file or a folder without reading its tensors' data. Throws InputError or filesystem_error.
Summary summarize(const std::filesystem::path& path);

void print_text(const Summary& summary, std::ostream& out);
void print_json(const Summary& summary, std::ostream& out);

}  // namespace deepscale::inspect
