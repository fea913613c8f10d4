#pragma once

// The steps of a copy, as each side carries them out. They throw InputError or filesystem_error.
//
// A file is named by a root and a path within it, which is empty if the root is the file itself.

#include <vector>

#include "lib/base/json.h"
#include "lib/storage/file.h"

namespace deepscale::volume {

struct Entry {
  std::string path;
  bool is_folder = false;
  bool is_executable = false;
  int64_t size = -1;     ///< -1 if there is nothing.
  int64_t modified = 0;  ///< In nanoseconds.

  bool exists() const { return size >= 0; }
  bool operator==(const Entry&) const = default;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, path, is_folder, is_executable, size, modified)

struct Range {
  std::string path;
  int64_t offset = 0;
  int64_t size = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Range, path, offset, size)

/// Links are followed.
Entry look_at(const fs::path& root, const std::string& path);

struct Tree {
  std::vector<Entry> entries;  ///< The root and all that is in it, each folder before its content.
  std::vector<std::string> links_left_out;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tree, entries, links_left_out)

/// A link stands for what it points to. Without `follows_links_out` it is left out if it is absolute, leads
/// out of the root, or leads to a folder that holds it. Unfinished copies are not listed. Refuses what is
/// neither file nor folder.
Tree list_tree(const fs::path& root, bool follows_links_out = true);

/// Refuses if the file ends before the range does.
std::string read_exactly(const fs::path& root, const Range& range);

/// The hidden folder in which a copy gathers, so that its target changes only once all has arrived. It
/// outlives a failed copy, for the next to go on from.
class Stage {
 public:
  /// Refuses if another copy to that target is under way.
  explicit Stage(fs::path target);

  /// The root that the files gather in.
  fs::path root() const { return folder_ / "new"; }

  /// Removes what an earlier copy left that is not among `entries`, and makes the folders.
  void prepare(const std::vector<Entry>& entries) const;
  void write(const Range& range, std::string_view bytes) const;
  /// Gives a file its final size and mode, and syncs it.
  void seal(const Entry& file) const;
  /// Moves all into the target. Files there are replaced if they have the same path, and else stay.
  void publish();

 private:
  fs::path target_;
  fs::path folder_;
  Descriptor lock_;
};

}  // namespace deepscale::volume
