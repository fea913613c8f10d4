#pragma once

// DeepScale reads and writes only files. To the system, s3://bucket/run is a folder named "s3:".

#include <string_view>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale {

/// Throws an InputError that names `place`, a field or an argument, if `path` is a URL. That includes one
/// whose two slashes a path library has made one.
inline void refuse_url(std::string_view place, std::string_view path) {
  const std::string_view first = path.substr(0, path.find('/'));
  if (first.size() == path.size() || first.size() < 3 || !first.ends_with(':')) return;
  throw InputError(
      formatted("{}: {} is a URL, and only a path works here. Mount that storage or copy the files, and give "
                "their path. For a folder that is really named {}, start with ./",
                place, shorten(path, 200), shorten(first, 40)));
}

}  // namespace deepscale
