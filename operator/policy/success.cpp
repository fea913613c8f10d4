#include "operator/policy/success.h"

#include "lib/base/text.h"

namespace deepscale::op {

void note_finished_nodes(JobStatus& status, std::vector<Member>& members) {
  const auto mark = [&] {
    for (const int rank : status.finished_nodes) {
      if (rank >= 0 && rank < std::ssize(members)) members[rank].is_known_finished = true;
    }
  };
  mark();
  status.finished_nodes = finished_members(status.attempt, members);
  mark();
}

void succeed(Decision& decision, const JobSpec& spec, const Progress& progress) {
  const std::string outcome =
      progress.step > 0 ? "trained for " + count_of(progress.step, "step") : "the program succeeded";
  const bool has_output = spec.volume || spec.uses_builtin_trainer();
  decision.end_attempt(Phase::kSucceeded, reasons::kSucceeded,
                       outcome + (has_output ? "; the output is in " + spec.output_dir : ""));
}

}  // namespace deepscale::op
