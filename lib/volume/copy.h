#pragma once

#include <functional>

#include "lib/volume/message.h"

namespace deepscale::volume {

struct Place {
  Volume& volume;
  std::string path;               ///< Absolute.
  std::string name;               ///< As the user wrote it.
  bool follows_links_out = true;  ///< For a source: see list_tree.
};

struct CopyProgress {
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t bytes_sent = 0;
  int64_t bytes_spared = 0;  ///< They were there already, from an earlier or an unfinished copy.
  std::vector<std::string> links_left_out;
};

/// Makes `to` a copy of the file or folder `from`; a file goes into `to` if that is a folder. What else an
/// existing folder holds stays. Nothing at `to` changes until every byte has arrived and is checked, and a
/// copy that failed goes on where it was. Throws InputError, Disconnected, or what `report` throws.
CopyProgress copy_tree(const Place& from, const Place& to,
                       const std::function<void(const CopyProgress&)>& report);

}  // namespace deepscale::volume
