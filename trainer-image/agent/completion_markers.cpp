#include "trainer-image/agent/completion_markers.h"

#include "lib/base/format.h"
#include "lib/base/text.h"
#include "lib/formats/output/generation.h"

namespace deepscale::agent {
namespace {

/// It holds empty files named "attempt-A-of-NODES.NODE_RANK".
fs::path markers_folder(const Options& options) {
  return OutputFolder(options.output).bookkeeping() / "finished" / options.job.uid;
}

bool keeps_markers(const Options& options) {
  return options.work.is_own_program && !options.is_output_ephemeral;
}

}  // namespace

void mark_as_finished(const NodeContext& node) {
  if (!keeps_markers(node.options)) return;
  const fs::path folder = markers_folder(node.options);
  try {
    fs::create_directories(folder);
    write_new_file(
        folder / formatted("attempt-{}-of-{}.{}", node.assignment.attempt, node.nodes(), node.node_rank), "");
  } catch (const fs::filesystem_error&) {
    return;
  }
}

bool has_finished_before(const NodeContext& node) {
  if (!keeps_markers(node.options) || node.assignment.attempt == 1) return false;
  std::map<std::string, int> marks;
  std::error_code ignored;
  for (const fs::path& mark : fs::directory_iterator(markers_folder(node.options), ignored)) {
    const std::string attempt = mark.stem();
    if (parse_number<int>(attempt.substr(attempt.rfind('-') + 1)) == ++marks[attempt]) return true;
  }
  return false;
}

}  // namespace deepscale::agent
