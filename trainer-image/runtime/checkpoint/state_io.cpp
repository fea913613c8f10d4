#include "trainer-image/runtime/checkpoint/state_io.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "trainer-image/runtime/device/device.h"

namespace deepscale {
namespace {

std::array<std::pair<std::string, torch::Tensor>, 3> stored_tensors(const StatePiece& piece) {
  return {{{std::string(kWeightsPrefix) + piece.name, piece.state.weights},
           {std::string(kFirstMomentPrefix) + piece.name, piece.state.first_moments},
           {std::string(kSecondMomentPrefix) + piece.name, piece.state.second_moments}}};
}

constexpr const char* kBufferPrefix = "buffers/";

/// A copy on the host, in a type that holds those of every precision.
torch::Tensor as_stored(const torch::Tensor& buffer) {
  const torch::Tensor real = buffer.is_complex() ? torch::view_as_real(buffer) : buffer;
  return torch::empty(real.sizes(), real.is_floating_point() ? torch::kDouble : torch::kLong)
      .copy_(real.detach());
}

std::span<std::byte> bytes_in(const torch::Tensor& on_host) {
  return {static_cast<std::byte*>(on_host.data_ptr()), on_host.nbytes()};
}

}  // namespace

void Snapshot::take(const std::vector<StatePiece>& pieces, const Buffers& buffers) {
  int64_t count = 0;
  for (const StatePiece& piece : pieces) count += 3 * element_count(piece.box.size);
  if (!memory_.defined() || memory_.numel() < count) {
    memory_ = host_zeros(count, torch::kFloat,
                         pieces.empty() ? torch::kCPU : pieces.front().state.weights.device());
  }
  entries_.clear();
  values_.clear();
  int64_t used = 0;
  for (const StatePiece& piece : pieces) {
    for (const auto& [name, tensor] : stored_tensors(piece)) {
      const torch::Tensor copy =
          memory_.narrow(0, std::exchange(used, used + tensor.numel()), tensor.numel());
      copy.copy_(tensor.flatten());
      entries_.push_back({{name, "F32", piece.whole}, piece.box});
      values_.emplace_back(copy.data_ptr<float>(), copy.numel());
    }
  }
  buffers_.clear();
  for (const auto& [name, buffer] : buffers) {
    if (buffer.numel() == 0) continue;
    const torch::Tensor& copy = buffers_.emplace_back(as_stored(buffer));
    const Shape shape = copy.sizes().vec();
    entries_.push_back(
        {{kBufferPrefix + name, copy.is_floating_point() ? "F64" : "I64", shape}, Box::whole(shape)});
  }
}

TensorIndex Snapshot::write(const fs::path& shard, const OnProgress& on_progress) const {
  if (entries_.empty()) return {};
  return write_shard(shard, entries_, [&](size_t entry) -> Bytes {
    on_progress("saving a checkpoint", static_cast<int64_t>(entry), std::ssize(entries_));
    if (entry >= values_.size()) return bytes_in(buffers_[entry - values_.size()]);
    if (!std::ranges::all_of(values_[entry], [](float value) { return std::isfinite(value); })) {
      throw InputError(
          formatted("training diverged: {} is not finite, so it is not saved. Lower "
                    "train.optimizer.lr, and set train.resume to force",
                    entries_[entry].whole.name));
    }
    return std::as_bytes(values_[entry]);
  });
}

void load_state(const std::vector<StatePiece>& pieces, CheckpointReader& checkpoint,
                const OnProgress& on_progress) {
  for (const StatePiece& piece : pieces) {
    on_progress("loading the checkpoint", &piece - pieces.data(), std::ssize(pieces));
    for (const auto& [name, tensor] : stored_tensors(piece)) {
      const torch::Tensor on_host = tensor.is_cpu() ? tensor : torch::empty(tensor.sizes());
      checkpoint.read(name, piece.box, bytes_in(on_host));
      tensor.copy_(on_host);
    }
  }
}

void load_buffers(const Buffers& buffers, CheckpointReader& checkpoint) {
  for (const auto& [name, buffer] : buffers) {
    if (!checkpoint.manifest().tensors.contains(kBufferPrefix + name)) continue;
    const torch::Tensor stored = as_stored(buffer);
    checkpoint.read(kBufferPrefix + name, Box::whole(stored.sizes().vec()), bytes_in(stored));
    buffer.variable_data().copy_(buffer.is_complex() ? torch::view_as_complex(stored) : stored);
  }
}

}  // namespace deepscale
