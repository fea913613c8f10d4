#include "lib/training/pipeline.h"

#include <algorithm>

#include "lib/model/box.h"

namespace deepscale {
namespace {

// A round of micro-batches goes through one chunk, and then through the next. With as many in it as there are
// stages, its first is back from the last stage when its last has left the first. So the odd ones join other
// rounds, and make none of their own.
int64_t rounds_of(const Layout& layout, int64_t micro_batches) {
  return std::max<int64_t>(1, micro_batches / layout.pipeline);
}

}  // namespace

int64_t passes_under_way(const Layout& layout, int stage, int64_t micro_batches) {
  const int64_t later_stages = layout.pipeline - 1 - stage;
  const int64_t largest_round = share_of(micro_batches, rounds_of(layout, micro_batches), 0).size();
  const int64_t ahead = layout.virtual_stages == 1
                            ? later_stages
                            : 2 * later_stages + (layout.virtual_stages - 1) * largest_round;
  return std::min(ahead + 1, micro_batches * layout.virtual_stages);
}

std::vector<PipelineTask> pipeline_schedule(const Layout& layout, int stage, int64_t micro_batches) {
  std::vector<PipelineTask> forward;
  const int64_t rounds = rounds_of(layout, micro_batches);
  for (int64_t round = 0; round < rounds; ++round) {
    const Range members = share_of(micro_batches, rounds, round);
    for (int chunk = 0; chunk < layout.virtual_stages; ++chunk) {
      for (int64_t each = members.begin; each < members.end; ++each) forward.push_back({true, each, chunk});
    }
  }
  const int64_t ahead = passes_under_way(layout, stage, micro_batches) - 1;
  std::vector<PipelineTask> tasks;
  for (int64_t next = 0; next < std::ssize(forward) + ahead; ++next) {
    if (next < std::ssize(forward)) tasks.push_back(forward[next]);
    if (next < ahead) continue;
    const PipelineTask& mirrored = forward[next - ahead];
    tasks.push_back({false, mirrored.micro_batch, layout.virtual_stages - 1 - mirrored.chunk});
  }
  return tasks;
}

bool may_receive_ahead(const Layout& layout, int stage, int64_t micro_batches, const PipelineTask& task) {
  const bool is_interleaved = layout.virtual_stages > 1;
  if (task.is_forward) return stage > 0 && (!is_interleaved || micro_batches >= layout.pipeline);
  return stage + 1 < layout.pipeline && is_interleaved && rounds_of(layout, micro_batches) > 1;
}

double pipeline_efficiency(const Layout& layout, int64_t micro_batches) {
  const auto [fewer, more] = std::minmax<int64_t>({layout.pipeline, micro_batches});
  return static_cast<double>(micro_batches * layout.virtual_stages) /
         static_cast<double>(more * layout.virtual_stages + fewer - 1);
}

}  // namespace deepscale
