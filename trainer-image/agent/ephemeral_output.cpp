#include "trainer-image/agent/ephemeral_output.h"

#include <algorithm>
#include <array>

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "trainer-image/agent/launch/code.h"

namespace deepscale::agent {

std::optional<std::string> find_ephemeral_output(const fs::path& output) {
  constexpr std::array kNoResults = {"logs", "metrics.jsonl", "tensorboard"};
  // The program starts in its code's folder. Until that has its list, the agent is still unpacking.
  const fs::path code = output / "code";
  const std::set<fs::path> scripts = unpacked_files(code);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(output, error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path& path = entry->path();
    std::error_code ignored;
    const std::string name = path.filename();
    const bool is_code = path == code ? scripts.empty() : scripts.contains(path.lexically_relative(code));
    // wandb/ is also where that client keeps what it sends, in a program's working folder.
    if (is_code || entry->is_symlink(ignored) || name == "__pycache__" || name == "wandb" ||
        name.starts_with(".deepscale") || (entry.depth() == 0 && std::ranges::count(kNoResults, name) > 0)) {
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
