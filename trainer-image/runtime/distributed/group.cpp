#include "deepscale/distributed/group.h"

#include <algorithm>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "core/format.h"
#include "deepscale/distributed/backends.h"

namespace deepscale {
namespace {

// Agents notice a lost rank or node within seconds, so these only end waits that nothing else explains.
constexpr std::chrono::minutes kMeetingTimeout{10};
constexpr std::chrono::minutes kCollectiveTimeout{30};

template <typename Call>
auto blaming_peers(Call call) {
  try {
    return call();
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::Error& error) {
    throw PeerLost(error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw PeerLost(error.what());
  }
}

}  // namespace

Group::Group(const RankEnvironment& place, [[maybe_unused]] torch::Device device)
    : rank_(place.rank), size_(place.world_size) {
  if (size_ == 1) return;
  c10d::TCPStoreOptions options;
  options.port = place.master_port;
  options.isServer = rank_ == 0;
  options.waitWorkers = false;
  options.timeout = kMeetingTimeout;
  if (rank_ == 0) options.masterListenFd = listen_on(place.master_address, place.master_port);
  const std::string own_address = await_listener(place.master_address, place.master_port, kMeetingTimeout);

  blaming_peers([&] {
    const auto store = c10::make_intrusive<c10d::TCPStore>(place.master_address, options);
    // The prefix keeps out a rank of another job or attempt that happens to find this port.
    const auto options_for = [&](std::string_view backend) {
      const std::string prefix = formatted("{}/{}/{}", place.run, place.attempt, backend);
      return BackendOptions{c10::make_intrusive<c10d::PrefixStore>(prefix, store), rank_, size_,
                            kCollectiveTimeout};
    };
    host_backend_ = make_gloo_backend(options_for("gloo"), own_address);
    device_backend_ = host_backend_;
#ifdef DEEPSCALE_CUDA
    if (device.is_cuda()) device_backend_ = make_nccl_backend(options_for("nccl"));
#endif
  });
}

void Group::start_sum(const torch::Tensor& tensor) {
  if (size_ == 1) return;
  std::vector<torch::Tensor> tensors = {tensor};
  sums_.push_back(blaming_peers([&] { return device_backend_->allreduce(tensors); }));
}

void Group::finish_sums() {
  for (const auto& sum : std::exchange(sums_, {})) blaming_peers([&] { return sum->wait(); });
}

torch::Tensor Group::gather_rows(const torch::Tensor& row) {
  if (size_ == 1) return row.unsqueeze(0);
  const torch::Tensor rows = torch::empty({size_, row.numel()}, row.options());
  std::vector<std::vector<torch::Tensor>> outputs = {rows.unbind()};
  std::vector<torch::Tensor> inputs = {row};
  blaming_peers([&] { return host_backend_->allgather(outputs, inputs)->wait(); });
  return rows;
}

std::vector<std::vector<double>> Group::gather(const std::vector<double>& values) {
  const torch::Tensor rows = gather_rows(torch::tensor(values, torch::kDouble));
  std::vector<std::vector<double>> all;
  all.reserve(size_);
  for (int rank = 0; rank < size_; ++rank) {
    const double* row = rows.const_data_ptr<double>() + rank * values.size();
    all.emplace_back(row, row + values.size());
  }
  return all;
}

std::vector<std::string> Group::gather(const std::string& text) {
  const auto lengths = gather(std::vector{static_cast<double>(text.size())});
  const auto longest = static_cast<int64_t>(std::ranges::max(lengths)[0]);
  const torch::Tensor padded = torch::zeros({longest + 1}, torch::kByte);
  std::ranges::copy(text, static_cast<char*>(padded.data_ptr()));
  const torch::Tensor rows = gather_rows(padded);
  std::vector<std::string> texts;
  texts.reserve(size_);
  for (int rank = 0; rank < size_; ++rank) {
    texts.emplace_back(static_cast<const char*>(rows[rank].data_ptr()),
                       static_cast<size_t>(lengths[rank][0]));
  }
  return texts;
}

int64_t Group::broadcast(int64_t value) { return gather_rows(torch::tensor({value}))[0].item<int64_t>(); }

}  // namespace deepscale
