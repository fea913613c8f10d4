#pragma once

// The ranks' output, as the agents keep it in a job's output folder:
//
//   logs/RUN/attempt-N/node-R.P.log     lines of "TIME RANK TEXT", where the agent's own have "-" for RANK
//
// RUN is the job's UID, since a job that is applied again counts its attempts from 1. A file has one writer
// ever, which only appends. A node goes on to part P+1 when P is full, and parts and attempts from the middle
// are removed, so a reader must expect gaps. The last line of a file may be unfinished.

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/format.h"
#include "lib/storage/file.h"

namespace deepscale {

inline constexpr int kAgentAsRank = -1;

struct LogLine {
  Time time;  ///< By its node's clock, when the agent read it.
  int rank = kAgentAsRank;
  std::string text;  ///< As printed: any bytes but a line feed, escape codes included.
};

/// With its line feed.
inline std::string format_log_line(const LogLine& line) {
  return formatted("{} {} {}\n", format_time(line.time),
                   line.rank == kAgentAsRank ? "-" : std::to_string(line.rank), line.text);
}

/// Takes a line without its line feed. Returns nothing for one that no agent wrote.
inline std::optional<LogLine> parse_log_line(std::string_view line) {
  const size_t first = line.find(' ');
  const size_t second = first == std::string_view::npos ? first : line.find(' ', first + 1);
  if (second == std::string_view::npos) return std::nullopt;
  const std::optional<Time> time = parse_time(std::string(line.substr(0, first)));
  const std::string_view who = line.substr(first + 1, second - first - 1);
  int rank = kAgentAsRank;
  const auto [end, error] = std::from_chars(who.begin(), who.end(), rank);
  if (!time || (who != "-" && (error != std::errc() || end != who.end() || rank < 0))) return std::nullopt;
  return LogLine{*time, rank, std::string(line.substr(second + 1))};
}

struct LogFile {
  int attempt = 0;
  int node_rank = 0;
  int part = 0;

  auto operator<=>(const LogFile&) const = default;

  /// Within `log_folder`.
  fs::path path() const { return formatted("attempt-{}/node-{}.{}.log", attempt, node_rank, part); }
};

inline fs::path log_folder(const fs::path& output, std::string_view run) { return output / "logs" / run; }

/// The files in a `log_folder`, in order. There are none if it cannot be read.
inline std::vector<LogFile> list_log_files(const fs::path& folder) {
  const auto number_after = [](std::string_view name, char mark) {
    int number = -1;
    std::from_chars(name.data() + (name.find(mark) + 1), name.data() + name.size(), number);
    return number;
  };
  std::vector<LogFile> files;
  std::error_code ignored;
  for (const fs::path& attempt : fs::directory_iterator(folder, ignored)) {
    for (const fs::path& path : fs::directory_iterator(attempt, ignored)) {
      const std::string name = path.filename();
      const LogFile file{number_after(attempt.filename().string(), '-'), number_after(name, '-'),
                         number_after(name, '.')};
      if (file.path() == attempt.filename() / name) files.push_back(file);
    }
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace deepscale
