#include "deepscale/checkpoint/state_io.h"

#include <algorithm>

#include "core/error.h"
#include "core/format.h"

namespace deepscale {
namespace {

std::vector<Parameter> stored_tensors(const std::vector<BlockState>& states) {
  std::vector<Parameter> tensors;
  for (const BlockState& state : states) {
    for (const BlockState::Slot& slot : state.slots) {
      tensors.push_back({std::string(kWeightsPrefix) + slot.name, slot.view_of(state.weights)});
      tensors.push_back({std::string(kFirstMomentPrefix) + slot.name, slot.view_of(state.first_moments)});
      tensors.push_back({std::string(kSecondMomentPrefix) + slot.name, slot.view_of(state.second_moments)});
    }
  }
  return tensors;
}

/// Deals the tensors out, largest first, each to the rank that has least.
std::vector<Parameter> share_of(std::vector<Parameter> tensors, int rank, int ranks) {
  std::ranges::stable_sort(tensors, std::greater<>(),
                           [](const Parameter& each) { return each.tensor.numel(); });
  std::vector<int64_t> loads(ranks);
  std::vector<Parameter> share;
  for (const Parameter& each : tensors) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += each.tensor.numel();
    if (lightest - loads.begin() == rank) share.push_back(each);
  }
  return share;
}

std::span<std::byte> memory_of(const torch::Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()};
}

}  // namespace

TensorIndex save_state(const std::vector<BlockState>& states, const fs::path& folder, int rank, int ranks) {
  const std::vector<Parameter> share = share_of(stored_tensors(states), rank, ranks);
  if (share.empty()) return {};
  std::vector<ShardEntry> entries;
  for (const auto& [name, tensor] : share) {
    const Shape shape = tensor.sizes().vec();
    entries.push_back({{name, "F32", shape}, Box::whole(shape)});
  }
  torch::Tensor on_host;
  return write_shard(folder / formatted("shard-{:05}.safetensors", rank), entries,
                     [&](size_t entry) -> Bytes {
                       const auto& [name, tensor] = share[entry];
                       const auto [least, most] = torch::aminmax(tensor);  // NaN spreads to both
                       if (!std::isfinite(least.item<float>()) || !std::isfinite(most.item<float>())) {
                         throw InputError(
                             formatted("training diverged: {} is not finite, so it is not saved. Lower "
                                       "train.optimizer.lr, and set train.resume to force",
                                       name));
                       }
                       on_host = tensor.cpu();
                       return memory_of(on_host);
                     });
}

void load_state(const std::vector<BlockState>& states, CheckpointReader& checkpoint) {
  for (const auto& [name, tensor] : stored_tensors(states)) {
    const torch::Tensor on_host = tensor.is_cpu() ? tensor : torch::empty(tensor.sizes());
    checkpoint.read(name, Box::whole(tensor.sizes().vec()), memory_of(on_host));
    tensor.copy_(on_host);
  }
}

}  // namespace deepscale
