#include "trainer-image/agent/launch/resume.h"

#include <algorithm>

#include "lib/base/natural_order.h"
#include "lib/storage/glob.h"

namespace deepscale::agent {
namespace {

bool is_complete(const fs::path& checkpoint, const std::string& marker_name) {
  if (marker_name.empty()) return true;
  const fs::path marker = checkpoint / marker_name;
  if (!fs::exists(marker)) return false;
  if (marker.extension() != ".json") return true;
  // Python writes NaN and Infinity, as for a gradient's norm, and JSON has neither.
  std::string text = read_file(marker);
  for (const std::string_view word : {"NaN", "Infinity"}) {
    for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at))
      text.replace(at, word.size(), word.size(), '1');
  }
  return Json::accept(text);
}

}  // namespace

std::string newest_checkpoint(const fs::path& output, const ResumeSpec& resume) {
  std::vector<std::string> matches = matches_of(output, resume.glob);
  std::ranges::sort(matches,
                    [](const std::string& a, const std::string& b) { return naturally_before(b, a); });
  const auto newest = std::ranges::find_if(
      matches, [&](const std::string& match) { return is_complete(match, resume.complete_when); });
  return newest == matches.end() ? "" : *newest;
}

}  // namespace deepscale::agent
