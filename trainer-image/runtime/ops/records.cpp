#include "trainer-image/runtime/ops/records.h"

#include "trainer-image/runtime/device/device.h"

namespace deepscale {

Records find_records(const torch::Tensor& positions, torch::Device device, int64_t first_query) {
  if (!positions.defined()) return {};
  const torch::Tensor given = positions.to(torch::kCPU, torch::kLong).contiguous();
  const torch::Tensor starts = torch::empty(given.sizes(), torch::kInt);
  const auto length = static_cast<int>(given.size(1));
  const auto count = static_cast<int>(given.numel());
  const auto* position = given.data_ptr<int64_t>();
  auto* start = starts.data_ptr<int>();
  std::vector<int> bounds;
  int longest = 0;
  for (int i = 0; i < count; ++i) {
    if (position[i] == 0 || i % length == 0) bounds.push_back(i);
    start[i] = bounds.back() % length;
    longest = std::max(longest, i + 1 - bounds.back());
  }
  if (std::ssize(bounds) == given.size(0)) return {};
  bounds.push_back(count);
  const auto sent = [&] { return send_to(device, torch::tensor(bounds, torch::kInt)); };
  Records records{send_to(device, starts), starts, sent(), longest};
  const auto skipped = static_cast<int>(first_query);
  for (int& bound : bounds)
    bound = bound / length * (length - skipped) + std::max(0, bound % length - skipped);
  records.query_bounds = skipped == 0 ? records.bounds : sent();
  return records;
}

}  // namespace deepscale
