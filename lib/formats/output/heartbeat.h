#pragma once

// How a job shows other jobs, which may be of any namespace or cluster, that it is alive: it keeps changing a
// file's time. That needs no locks and no room on the disk.

#include <thread>

#include "lib/base/clock.h"
#include "lib/storage/file.h"
#include "lib/storage/progress.h"

namespace deepscale {

inline constexpr std::chrono::milliseconds kBetweenBeats{500};

/// The file's time by the volume's clock, since the epoch. 0 if there is no such file.
std::chrono::nanoseconds last_beat(const fs::path& file);

/// The volume's clock may differ from ours, so only a far older time is believed without waiting.
bool is_long_ago(std::chrono::nanoseconds beat);

/// Beats for as long as it lives, and then marks the file so that nobody waits for another beat.
class Heartbeat {
 public:
  explicit Heartbeat(const fs::path& file);

 private:
  std::jthread thread_;
};

/// Returns true at the first beat, and false once there has been none for `patience`.
bool is_beating(const fs::path& file, Seconds patience, const OnProgress& on_progress = ignore_progress);

}  // namespace deepscale
