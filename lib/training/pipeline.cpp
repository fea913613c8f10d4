#include "lib/training/pipeline.h"

namespace deepscale {

std::vector<PipelineTask> one_forward_one_backward(int stages, int stage, int64_t micro_batches) {
  const int64_t ahead = stages - 1 - stage;
  std::vector<PipelineTask> tasks;
  for (int64_t next = 0; next < micro_batches + ahead; ++next) {
    if (next < micro_batches) tasks.push_back({true, next});
    if (next >= ahead) tasks.push_back({false, next - ahead});
  }
  return tasks;
}

double pipeline_efficiency(int stages, int64_t micro_batches) {
  return static_cast<double>(micro_batches) / static_cast<double>(micro_batches + stages - 1);
}

}  // namespace deepscale
