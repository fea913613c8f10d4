#include "trainer-image/agent/vanishing_output.h"

#include <algorithm>
#include <array>

#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale::agent {

std::optional<std::string> find_doomed_output(const fs::path& output) {
  constexpr std::array kNoResults = {".deepscale", "code", "logs", "metrics.jsonl", "tensorboard", "wandb"};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(output, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code ignored;
    if (entry.depth() == 0 && std::ranges::count(kNoResults, path.filename().string()) > 0) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored)) {
      return formatted(
          "spec.volume: the program wrote {} to its output folder, which would be lost since the job has no "
          "volume. Set spec.volume.claimName, or an outputDir on a volume of the template",
          shorten(path.lexically_relative(output).string(), 200));
    }
  }
  return std::nullopt;
}

}  // namespace deepscale::agent
