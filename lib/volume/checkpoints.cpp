#include "lib/volume/checkpoints.h"

#include <algorithm>
#include <charconv>

#include "lib/base/clock.h"
#include "lib/storage/glob.h"

namespace deepscale::volume {
namespace {

constexpr size_t kMostCheckpoints = 100;

struct Saved {
  fs::file_time_type time;
  fs::path path;
};

/// A checkpoint may be removed while it is measured, so errors only end the count.
int64_t bytes_in(const fs::path& path) {
  std::error_code error;
  if (const auto size = fs::file_size(path, error); !error) return static_cast<int64_t>(size);
  int64_t total = 0;
  for (fs::recursive_directory_iterator each(path, error), end; !error && each != end;
       each.increment(error)) {
    std::error_code no_file;
    if (const auto size = each->file_size(no_file); !no_file) total += static_cast<int64_t>(size);
  }
  return total;
}

std::vector<Saved> find_saved(const fs::path& output, const std::string& glob) {
  std::vector<Saved> found;
  for (const char* pattern :
       {"model", "checkpoints/*", "checkpoint*", "global_step*", "*.pt", "*.ckpt", glob.c_str()}) {
    try {
      for (const fs::path match : matches_of(output, pattern)) {
        const fs::path path = match.lexically_relative(output);
        if (path == "." || path == "checkpoints" || std::ranges::count(found, path, &Saved::path) > 0)
          continue;
        std::error_code removed;
        if (const auto time = fs::last_write_time(match, removed); !removed) found.push_back({time, path});
      }
    } catch (const fs::filesystem_error&) {
      continue;  // the job may remove a folder while it is listed
    }
  }
  std::ranges::sort(found, std::greater<>(),
                    [](const Saved& each) { return std::tie(each.time, each.path); });
  found.resize(std::min(found.size(), kMostCheckpoints));
  return found;
}

}  // namespace

Json list_checkpoints(const fs::path& output, const std::string& glob) {
  Json list = Json::array();
  for (const auto& [time, path] : find_saved(output, glob)) {
    Json each = {
        {"path", path.string()},
        {"bytes", bytes_in(output / path)},
        {"time",
         format_time(std::chrono::floor<std::chrono::seconds>(std::chrono::file_clock::to_sys(time)))}};
    const std::string name = path.stem();
    const std::string_view digits = std::string_view(name).substr(name.find_last_not_of("0123456789") + 1);
    if (int64_t step = 0; std::from_chars(digits.begin(), digits.end(), step).ec == std::errc())
      each["step"] = step;
    list.push_back(std::move(each));
  }
  return list;
}

}  // namespace deepscale::volume
