#include "lib/planner/workload.h"

#include <algorithm>

namespace deepscale::planner {

double Workload::accumulation() const {
  return std::max(1.0, static_cast<double>(global_batch_size) / micro_batch_size / layout.data);
}

std::vector<StageBlocks> stages_of(const ModelBlocks& model, const Workload& work) {
  const int count = work.layout.pipeline;
  if (!work.engine.balances_head) return model.stages(count, work.layout.virtual_stages);
  // A stage takes layers until it is past its share of all the matrices.
  const Holdings whole = model.holdings({});
  const int64_t layers = model.config().layers;
  const double layer = std::max(whole.dense.total(), whole.mixture.total());
  const double share = (layers + whole.head.total() / layer) / count;
  std::vector<StageBlocks> stages;
  for (int64_t begin = 0; std::ssize(stages) < count;) {
    const int index = static_cast<int>(stages.size());
    const int64_t end = std::min(layers, std::max(begin, static_cast<int64_t>(share * (index + 1))) + 1);
    stages.push_back(model.stage(index, count, {begin, end}));
    begin = end;
  }
  return stages;
}

double boundary_bytes(const ModelConfig& model, const Workload& work) {
  return work.tokens() * model.hidden * work.element_bytes() / work.sequence_split();
}

double attention_flops(const ModelConfig& model, int64_t sequence_length) {
  const AttentionConfig& attention = model.attention;
  return 2.0 * sequence_length * attention.heads * (attention.head_size + attention.value_size);
}

double flops_per_token(const ModelBlocks& model, int64_t sequence_length, bool is_frozen) {
  return flops_per_parameter(is_frozen) * model.active_parameters() +
         3 * model.config().layers * attention_flops(model.config(), sequence_length);
}

}  // namespace deepscale::planner
