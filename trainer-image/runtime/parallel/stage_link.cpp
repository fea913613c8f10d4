#include "trainer-image/runtime/parallel/stage_link.h"

#include "lib/base/error.h"
#include "lib/model/box.h"

namespace deepscale {
namespace {

// Each tensor follows a header of its type, its number of dimensions, and its sizes.
constexpr int64_t kHeaderSize = 10;

}  // namespace

StageLink::StageLink(Group pipeline, Group on_host, int direction, torch::Device device)
    : pipeline_(std::move(pipeline)), on_host_(std::move(on_host)), direction_(direction), device_(device) {
  // NCCL connects a pair at its first message, which must not happen while another send is waiting on the
  // GPU.
  const Range stages{0, pipeline_.size()};
  if (stages.contains(pipeline_.rank() - direction_)) receive();
  if (stages.contains(pipeline_.rank() + direction_)) send(torch::zeros({1}, device_));
  flush();
}

void StageLink::send(const torch::Tensor& tensor) {
  std::vector<int64_t> header = {static_cast<int64_t>(tensor.scalar_type()), tensor.dim()};
  header.insert(header.end(), tensor.sizes().begin(), tensor.sizes().end());
  if (header.size() > kHeaderSize)
    throw InputError("a tensor between pipeline stages may have at most 8 dimensions");
  header.resize(kHeaderSize);
  // 1F1B is never further ahead than the pipeline is long, so what is older than that has been received.
  keep_at_most(2 * static_cast<size_t>(pipeline_.size()));
  const auto start = [&](const Group& group, const torch::Tensor& message) {
    leaving_.emplace_back(message, group.send(message, pipeline_.rank() + direction_, sent_++));
  };
  start(on_host_, torch::tensor(header));
  start(pipeline_, tensor.contiguous());
}

torch::Tensor StageLink::receive() {
  const int from = pipeline_.rank() - direction_;
  const torch::Tensor header = torch::empty({kHeaderSize}, torch::kLong);
  on_host_.receive(header, from, received_++);
  const int64_t* fields = header.const_data_ptr<int64_t>();
  torch::Tensor tensor =
      torch::empty(c10::IntArrayRef(fields + 2, fields[1]),
                   torch::dtype(static_cast<torch::ScalarType>(fields[0])).device(device_));
  pipeline_.receive(tensor, from, received_++);
  return tensor;
}

void StageLink::keep_at_most(size_t sends) {
  for (; leaving_.size() > sends; leaving_.pop_front()) leaving_.front().second.wait();
}

}  // namespace deepscale
