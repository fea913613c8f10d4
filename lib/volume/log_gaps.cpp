#include "lib/volume/log_gaps.h"

namespace deepscale::volume {
namespace {

constexpr std::string_view kLeftOut = " left out here: ";

}  // namespace

LogLine gap_line(Time time, std::string_view what, std::string_view why) {
  return {time, kAgentAsRank, formatted("{}{}{}", what, kLeftOut, why)};
}

bool is_gap(const LogLine& line) {
  return line.rank == kAgentAsRank && line.text.find(kLeftOut) != std::string::npos;
}

bool lacks_part_before(std::span<const LogFile> files, const LogFile& file) {
  return file.part > 0 &&
         !std::ranges::binary_search(files, LogFile{file.attempt, file.node_rank, file.part - 1});
}

LogLine part_gap(const LogFile& file, Time time) {
  return gap_line(time, formatted("lines of node {}", file.node_rank),
                  "the volume keeps only the start and the end of a long log");
}

std::optional<int> first_lacking_attempt(std::span<const LogFile> files, int attempt) {
  const auto own = std::ranges::lower_bound(files, attempt, {}, &LogFile::attempt);
  const int first = own == files.begin() ? 1 : std::prev(own)->attempt + 1;
  return first < attempt ? std::optional(first) : std::nullopt;
}

LogLine attempt_gap(int first_lacking, int attempt, Time time) {
  return gap_line(time,
                  first_lacking == attempt - 1 ? formatted("attempt {}", first_lacking)
                                               : formatted("attempts {} to {}", first_lacking, attempt - 1),
                  "the volume has no such log");
}

}  // namespace deepscale::volume
