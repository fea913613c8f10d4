#include "trainer-image/agent/completion_markers.h"

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/formats/output/generation.h"

namespace deepscale::agent {
namespace {

/// It holds empty files named "attempt-A-of-NODES.NODE_RANK".
fs::path marks_folder(const Options& options) {
  return OutputFolder(options.output).bookkeeping() / "finished" / options.job.uid;
}

bool keeps_marks(const Options& options) { return options.work.is_own_program && !options.output_vanishes; }

}  // namespace

void mark_as_finished(const Seat& seat) {
  if (!keeps_marks(seat.options)) return;
  const fs::path folder = marks_folder(seat.options);
  try {
    fs::create_directories(folder);
    write_new_file(
        folder / formatted("attempt-{}-of-{}.{}", seat.assignment.attempt, seat.nodes(), seat.node_rank), "");
  } catch (const fs::filesystem_error&) {
    return;
  }
}

bool has_finished_before(const Seat& seat) {
  if (!keeps_marks(seat.options) || seat.assignment.attempt == 1) return false;
  std::map<std::string, int> marks;
  std::error_code ignored;
  for (const fs::path& mark : fs::directory_iterator(marks_folder(seat.options), ignored)) {
    const std::string attempt = mark.stem();
    if (parse_number<int>(attempt.substr(attempt.rfind('-') + 1)) == ++marks[attempt]) return true;
  }
  return false;
}

}  // namespace deepscale::agent
