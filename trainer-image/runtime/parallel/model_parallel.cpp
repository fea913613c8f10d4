#include "trainer-image/runtime/parallel/model_parallel.h"

#include <map>

#include "lib/base/error.h"
#include "lib/base/format.h"

namespace deepscale {

ModelParallel::ModelParallel(std::vector<Block> blocks, int stages) : blocks_(std::move(blocks)) {
  std::vector<int64_t> heavy;
  for (int64_t index = 0; index < std::ssize(blocks_); ++index) {
    if (!blocks_[index].is_light) heavy.push_back(index);
  }
  if (stages < 1 || std::ssize(heavy) < stages) {
    throw InputError(
        formatted("{} blocks cannot fill {} pipeline stages. Use fewer stages", heavy.size(), stages));
  }
  heavy.front() = 0;
  heavy.push_back(std::ssize(blocks_));
  for (int stage = 0; stage < stages; ++stage) {
    const Range share = share_of(std::ssize(heavy) - 1, stages, stage);
    shards_.push_back({{heavy[share.begin], heavy[share.end]}});
  }
  count_parameters();
}

void ModelParallel::count_parameters() {
  std::map<const void*, int> latest_stage;
  for (int stage = 0; stage < std::ssize(shards_); ++stage) {
    for (const Block& block : blocks_of(stage)) {
      for (const Parameter& parameter : block.parameters) {
        const auto [known, is_new] = latest_stage.try_emplace(parameter.tensor.unsafeGetTensorImpl(), stage);
        const int earlier = std::exchange(known->second, stage);
        if (is_new || earlier != stage) shards_[stage].parameters += parameter.elements();
        if (earlier == stage || parameter.is_frozen()) continue;
        if (earlier != 0 || stage + 1 != std::ssize(shards_)) {
          throw InputError(
              formatted("{} is used by stages {} and {}. Only the first and the last can share a parameter",
                        parameter.parts.front().name, earlier, stage));
        }
        tied_.push_back(parameter.tensor);
      }
    }
  }
}

std::vector<Block> ModelParallel::blocks_of(int stage) const {
  const Range range = shards_.at(stage).blocks;
  return {blocks_.begin() + range.begin, blocks_.begin() + range.end};
}

}  // namespace deepscale
