#include "trainer-image/runtime/parallel/stage_link.h"

#include "lib/base/error.h"
#include "lib/model/box.h"
#include "lib/training/pipeline.h"

namespace deepscale {
namespace {

// A header has a tensor's type, its number of dimensions, and its sizes.
constexpr int64_t kHeaderSize = 10;

std::vector<int64_t> header_of(const torch::Tensor& tensor) {
  std::vector<int64_t> header = {static_cast<int64_t>(tensor.scalar_type()), tensor.dim()};
  header.insert(header.end(), tensor.sizes().begin(), tensor.sizes().end());
  if (header.size() > kHeaderSize)
    throw InputError("a tensor between pipeline stages may have at most 8 dimensions");
  header.resize(kHeaderSize);
  return header;
}

}  // namespace

StageLink::StageLink(const Mesh& mesh, int direction)
    : direction_(direction),
      device_(mesh.device()),
      most_leaving_(sends_under_way(mesh.layout)),
      on_host_(mesh.pipeline_on_host),
      out_(port_to(mesh, direction)),
      in_(port_to(mesh, -direction)) {
  // NCCL connects a pair at its first message, which must not happen while another send is waiting on the
  // GPU.
  const bool is_origin = direction > 0 ? mesh.is_first_stage() : mesh.is_last_stage();
  if (!is_origin) receive({});
  if (out_.tensors.size() > 1) send(torch::zeros({1}, device_), {});
  if (is_origin && in_.tensors.size() > 1) receive({});
  flush();
}

StageLink::Port StageLink::port_to(const Mesh& mesh, int step) const {
  const int stages = mesh.layout.pipeline;
  const int stage = mesh.at.stage + step;
  if (Range{0, stages}.contains(stage))
    return {direction_ > 0 ? mesh.downstream : mesh.upstream, stage, stage};
  const Group& round = direction_ > 0 ? mesh.last_to_first : mesh.first_to_last;
  return {round, 1 - round.rank(), (stage + stages) % stages};
}

void StageLink::send(const torch::Tensor& tensor, const Key& key) {
  const std::vector<int64_t> header = header_of(tensor);
  const bool is_known = key && !out_.headers.try_emplace(*key, header).second;
  TORCH_CHECK(!is_known || out_.headers.at(*key) == header, "a block's output has changed its shape");
  keep_at_most(most_leaving_);
  std::vector<Transfer>& transfers = leaving_.emplace_back();
  const auto start = [&](const Group& group, int peer, const torch::Tensor& message) {
    transfers.emplace_back(message, group.send(message, peer, next_tag(out_)));
  };
  if (!is_known) start(on_host_, out_.stage, torch::tensor(header));
  start(out_.tensors, out_.peer, tensor.contiguous());
}

StageLink::Transfer StageLink::start_receiving(const std::vector<int64_t>& header) {
  const torch::Tensor tensor =
      torch::empty(c10::IntArrayRef(header).slice(2, header[1]),
                   torch::dtype(static_cast<torch::ScalarType>(header[0])).device(device_));
  return {tensor, in_.tensors.receive(tensor, in_.peer, next_tag(in_))};
}

void StageLink::expect(const Key& key) {
  if (!arriving_ && key && in_.headers.contains(*key)) arriving_ = start_receiving(in_.headers.at(*key));
}

torch::Tensor StageLink::receive(const Key& key) {
  expect(key);
  if (!arriving_) {
    const torch::Tensor fields = torch::empty({kHeaderSize}, torch::kLong);
    on_host_.receive(fields, in_.stage, next_tag(in_)).wait();
    const std::vector<int64_t> header(fields.data_ptr<int64_t>(), fields.data_ptr<int64_t>() + kHeaderSize);
    if (key) in_.headers[*key] = header;
    arriving_ = start_receiving(header);
  }
  auto [tensor, pending] = std::exchange(arriving_, std::nullopt).value();
  pending.wait();
  return tensor;
}

void StageLink::keep_at_most(size_t sends) {
  for (; leaving_.size() > sends; leaving_.pop_front()) {
    for (auto& [message, pending] : leaving_.front()) pending.wait();
  }
}

}  // namespace deepscale
