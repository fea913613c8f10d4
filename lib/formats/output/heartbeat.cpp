#include "lib/formats/output/heartbeat.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <condition_variable>
#include <mutex>

namespace deepscale {

std::chrono::nanoseconds last_beat(const fs::path& file) {
  // NFS caches the time until the file is opened.
  const Descriptor opened(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat info{};
  if (fstat(opened.get(), &info) != 0) return {};
  return std::chrono::seconds(info.st_mtim.tv_sec) + std::chrono::nanoseconds(info.st_mtim.tv_nsec);
}

bool is_long_ago(std::chrono::nanoseconds beat) {
  return std::chrono::system_clock::now().time_since_epoch() - beat > std::chrono::minutes(10);
}

Heartbeat::Heartbeat(const fs::path& file)
    : thread_([file](const std::stop_token& stop) {
        std::mutex mutex;
        std::condition_variable_any stopped;
        for (std::unique_lock lock(mutex); !stop.stop_requested();) {
          utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
          stopped.wait_for(lock, stop, kBetweenBeats, [] { return false; });
        }
        const std::array<timespec, 2> epoch{};
        utimensat(AT_FDCWD, file.c_str(), epoch.data(), 0);
      }) {}

bool is_beating(const fs::path& file, Seconds patience, const OnProgress& on_progress) {
  const auto first = last_beat(file);
  const auto looks = static_cast<int64_t>(patience / kBetweenBeats);
  for (int64_t look = 0; look <= looks; ++look) {
    const auto last = last_beat(file);
    if (is_long_ago(last) && (last == first || last.count() == 0)) return false;
    if (last != first) return true;
    on_progress("waiting to see whether another job still uses the output folder", look, looks);
    std::this_thread::sleep_for(kBetweenBeats);
  }
  return false;
}

}  // namespace deepscale
