#include "trainer-image/runtime/comm/group.h"

#include <algorithm>

#include "lib/base/error.h"

namespace deepscale {
namespace {

using Tensors = std::vector<torch::Tensor>;

}  // namespace

void blaming_peers(const std::function<void()>& call) {
  try {
    call();
  } catch (const InputError&) {
    throw;
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::AcceleratorError&) {
    throw;
  } catch (const c10::Error& error) {
    throw PeerLost(error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw PeerLost(error.what());
  }
}

void Pending::add(const Pending& other) {
  works_.insert(works_.end(), other.works_.begin(), other.works_.end());
  waiting_ = other.waiting_;
}

void Pending::wait() {
  if (works_.empty()) return;
  const auto block = [works = works_] {
    blaming_peers([&] {
      for (const auto& work : works) work->wait();
    });
  };
  const bool may_last = waiting_.interruption &&
                        !std::ranges::all_of(works_, [](const auto& work) { return work->isCompleted(); });
  const auto attend = [&] { may_last ? waiting_.interruption->wait(block) : block(); };
  waiting_.meter ? waiting_.meter->time(attend) : attend();
  works_.clear();
}

Group::Group(c10::intrusive_ptr<c10d::Backend> backend, torch::Device device, Waiting waiting)
    : backend_(std::move(backend)), device_(device), waiting_(std::move(waiting)) {}

Pending Group::start(const torch::Tensor& tensor,
                     const std::function<c10::intrusive_ptr<c10d::Work>(Tensors&)>& call) const {
  Pending pending;
  Tensors tensors = {tensor};
  if (waiting_.interruption) waiting_.interruption->throw_if_given_up();
  if (backend_) blaming_peers([&] { pending = Pending(call(tensors), waiting_); });
  return pending;
}

torch::Tensor Group::own_shard(const torch::Tensor& tensor) const {
  const int64_t length = tensor.size(0) / size();
  return tensor.narrow(0, rank() * length, length);
}

Pending Group::reduce(const torch::Tensor& tensor, const c10d::ReduceOp& operation) const {
  return start(tensor, [&](Tensors& all) { return backend_->allreduce(all, {.reduceOp = operation}); });
}

Pending Group::all_reduce(const torch::Tensor& tensor) const { return reduce(tensor, c10d::ReduceOp::SUM); }

Pending Group::all_reduce_max(const torch::Tensor& tensor) const {
  return reduce(tensor, c10d::ReduceOp::MAX);
}

Pending Group::reduce_scatter(const torch::Tensor& tensor) const {
  if (device_.is_cpu()) return all_reduce(tensor);  // Gloo's reduce-scatter is this, and a copy
  torch::Tensor own = own_shard(tensor);
  return start(tensor, [&](Tensors& all) { return backend_->_reduce_scatter_base(own, all[0]); });
}

Pending Group::all_gather(const torch::Tensor& tensor) const {
  constexpr size_t kBroadcastFromBytes = 4096;
  torch::Tensor own = own_shard(tensor);
  if (!device_.is_cpu() || own.nbytes() < kBroadcastFromBytes)
    return start(tensor, [&](Tensors& all) { return backend_->_allgather_base(all[0], own); });
  Pending pending;  // Gloo's all-gather would fill a copy, and its broadcast does not
  for (int from = 0; from < size(); ++from) {
    pending.add(start(tensor.narrow(0, from * own.size(0), own.size(0)),
                      [&](Tensors& all) { return backend_->broadcast(all, {.rootRank = from}); }));
  }
  return pending;
}

Pending Group::broadcast(const torch::Tensor& tensor) const {
  return start(tensor, [&](Tensors& all) { return backend_->broadcast(all); });
}

torch::Tensor Group::all_to_all(const torch::Tensor& rows, std::vector<int64_t> sent,
                                std::vector<int64_t> received) const {
  if (!backend_) return rows;
  std::vector<int64_t> shape = rows.sizes().vec();
  shape[0] = c10::sum_integers(received);
  torch::Tensor result = torch::empty(shape, rows.options());
  start(rows, [&](Tensors& all) { return backend_->alltoall_base(result, all[0], received, sent); }).wait();
  return result;
}

Pending Group::send(const torch::Tensor& tensor, int to, int tag) const {
  return start(tensor, [&](Tensors& all) { return backend_->send(all, to, tag); });
}

Pending Group::receive(const torch::Tensor& tensor, int from, int tag) const {
  return start(tensor, [&](Tensors& all) { return backend_->recv(all, from, tag); });
}

}  // namespace deepscale
