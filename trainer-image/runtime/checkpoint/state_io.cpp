#include "trainer-image/runtime/checkpoint/state_io.h"

#include <algorithm>

#include "lib/base/error.h"
#include "lib/base/format.h"
#include "trainer-image/runtime/device/device.h"

namespace deepscale {
namespace {

bool is_trained(const StatePiece& piece) { return piece.state.first_moments.defined(); }

std::vector<std::pair<std::string, torch::Tensor>> stored_tensors(const StatePiece& piece) {
  const std::pair weights(std::string(kWeightsPrefix) + piece.name, piece.state.weights);
  if (!is_trained(piece)) return {weights};
  return {weights,
          {std::string(kFirstMomentPrefix) + piece.name, piece.state.first_moments},
          {std::string(kSecondMomentPrefix) + piece.name, piece.state.second_moments}};
}

const char* dtype_of(const torch::Tensor& tensor) {
  return tensor.scalar_type() == torch::kFloat  ? "F32"
         : tensor.scalar_type() == torch::kHalf ? "F16"
                                                : "BF16";
}

/// A frozen parameter is stored in the type of the computation, which a resume may change.
torch::ScalarType stored_type(const CheckpointReader& checkpoint, const std::string& name) {
  const auto found = checkpoint.manifest().tensors.find(name);
  const std::string dtype = found == checkpoint.manifest().tensors.end() ? "" : found->second.dtype;
  return dtype == "BF16" ? torch::kBFloat16 : dtype == "F16" ? torch::kHalf : torch::kFloat;
}

constexpr const char* kBufferPrefix = "buffers/";

/// A copy on the host, in a type that holds those of every precision.
torch::Tensor as_stored(const torch::Tensor& buffer) {
  const torch::Tensor real = buffer.is_complex() ? torch::view_as_real(buffer) : buffer;
  return torch::empty(real.sizes(), real.is_floating_point() ? torch::kDouble : torch::kLong)
      .copy_(real.detach());
}

}  // namespace

void Snapshot::begin(const std::vector<StatePiece>& pieces, const Buffers& buffers) {
  std::vector<ShardEntry> entries;
  sources_.clear();
  for (const StatePiece& piece : pieces) {
    for (const auto& [name, tensor] : stored_tensors(piece)) {
      entries.push_back({{name, dtype_of(tensor), piece.whole}, piece.box, piece.within, piece.share});
      sources_.push_back(tensor);
    }
    if (is_trained(piece)) trained_entries_ = entries.size();
  }
  for (const auto& [name, buffer] : buffers) {
    if (buffer.numel() == 0) continue;
    const torch::Tensor& copy = sources_.emplace_back(as_stored(buffer));
    const Shape shape = copy.sizes().vec();
    entries.push_back(
        {{kBufferPrefix + name, copy.is_floating_point() ? "F64" : "I64", shape}, Box::whole(shape)});
  }
  if (!layout_ || layout_->entries() != entries) layout_.emplace(rank_, std::move(entries));
  stream_.mark();
}

void Snapshot::allocate_in(CheckpointStore& store) {
  std::shared_ptr<Pages> pages = store.allocate(size());
  if (pages != shard_) std::swap(shard_, other_shard_);
  if (pages != shard_) shard_ = pinned_for(device_, std::move(pages));
}

void Snapshot::fill() {
  stream_.run([&] {
    for (size_t i = 0; i < sources_.size(); ++i) {
      const std::span<std::byte> target = layout_.value().bytes_of_entry(i, shard_->bytes());
      // LibTorch's own copy would start a second team of threads beside the training's.
      if (sources_[i].is_cpu()) {
        std::ranges::copy(bytes_in(sources_[i]), target.begin());
      } else {
        torch::from_blob(target.data(), sources_[i].sizes(), sources_[i].scalar_type())
            .copy_(sources_[i], /*non_blocking=*/true);
      }
    }
  });
}

void Snapshot::check_finite() const {
  for (size_t i = 0; i < trained_entries_; ++i) {
    const ShardEntry& entry = layout_.value().entries()[i];
    const Bytes bytes = layout_->bytes_of_entry(i, shard_->bytes());
    const std::span values(reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float));
    if (std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) continue;
    throw InputError(
        formatted("training diverged: {} is not finite, so it is not saved. Lower "
                  "train.optimizer.lr, and set train.resume to force",
                  entry.whole.name));
  }
}

int64_t stored_bytes(const std::vector<StatePiece>& pieces) {
  size_t bytes = 0;
  for (const StatePiece& piece : pieces) bytes += piece.state.weights.nbytes() * (is_trained(piece) ? 3 : 1);
  return static_cast<int64_t>(bytes);
}

void load_state(const std::vector<StatePiece>& pieces, CheckpointReader& checkpoint,
                const OnProgress& on_progress) {
  for (const StatePiece& piece : pieces) {
    for (const auto& [name, tensor] : stored_tensors(piece)) checkpoint.expect(name, piece.box);
  }
  for (const StatePiece& piece : pieces) {
    on_progress("loading the checkpoint", &piece - pieces.data(), std::ssize(pieces));
    for (const auto& [name, tensor] : stored_tensors(piece)) {
      const torch::ScalarType type = stored_type(checkpoint, name);
      const torch::Tensor on_host =
          tensor.is_cpu() && tensor.scalar_type() == type ? tensor : torch::empty(tensor.sizes(), type);
      checkpoint.read(name, piece.box, bytes_in(on_host));
      tensor.copy_(on_host);
    }
  }
}

void clear_moments(const std::vector<StatePiece>& pieces) {
  for (const StatePiece& piece : pieces) {
    if (!is_trained(piece)) continue;
    piece.state.first_moments.zero_();
    piece.state.second_moments.zero_();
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
