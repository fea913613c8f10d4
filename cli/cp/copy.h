#pragma once

#include <string>

namespace deepscale::jobs {

/// An argument of `deepscale cp`.
struct CopyEnd {
  enum class Kind { kLocal, kClaim, kJob };
  Kind kind = Kind::kLocal;
  std::string owner;  ///< The claim or the job.
  std::string path;   ///< For those, relative to the claim's top or the job's output folder.

  bool operator==(const CopyEnd&) const = default;
};

/// Reads "CLAIM:PATH", "job/NAME:PATH" or a local path. Throws InputError if a path leads out of its volume.
CopyEnd parse_copy_end(const std::string& argument);

/// The target's path with the source's name added, if it only names the folder to copy into.
std::string full_target(const CopyEnd& from, const CopyEnd& to);

}  // namespace deepscale::jobs
