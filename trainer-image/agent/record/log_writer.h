#pragma once

#include <deque>

#include "lib/formats/output/logs.h"
#include "trainer-image/agent/record/notes.h"

namespace deepscale::agent {

struct LogLimits {
  size_t queued_bytes = 8 << 20;
  size_t part_bytes = 4 << 20;
  int latest_parts = 2;      ///< Kept besides the first.
  int latest_attempts = 20;  ///< Kept besides the first.
  Seconds between_syncs{0.2};
  Seconds between_tries{5};
};

/// Takes lines on one thread and puts them on the volume on another, as formats/output/logs.h describes.
class LogWriter {
 public:
  LogWriter(fs::path folder, std::shared_ptr<Notes> notes, LogLimits limits = {})
      : folder_(std::move(folder)), notes_(std::move(notes)), limits_(limits) {}

  /// Never waits for the volume. A full queue loses its oldest lines, and the file says how many.
  void add(int attempt, int node_rank, const LogLine& line);

  /// Writes what is queued. What a failing volume refuses waits in the queue for a later call.
  void write();

 private:
  using Clock = std::chrono::steady_clock;

  /// Consecutive lines for one file.
  struct Chunk {
    int attempt;
    int node_rank;
    Time time;  ///< Of the first.
    std::string text;
  };

  std::optional<Chunk> take_chunk();
  void write_chunk(const Chunk& chunk);
  void open_next(int attempt, int node_rank);
  void remove_old_files() const;

  fs::path folder_;
  std::shared_ptr<Notes> notes_;
  LogLimits limits_;

  std::mutex mutex_;  // for these three, and never held during I/O
  std::deque<Chunk> queue_;
  size_t queued_bytes_ = 0;
  int64_t dropped_lines_ = 0;

  std::optional<Chunk> in_hand_;
  LogFile name_;
  std::optional<OutputFile> file_;
  size_t file_bytes_ = 0;
  bool is_synced_ = true;
  Clock::time_point synced_at_;
  std::optional<Clock::time_point> failed_at_;
};

}  // namespace deepscale::agent
