#include "trainer-image/runtime/train/batches.h"

#include "lib/model/box.h"
#include "lib/training/schedule.h"

namespace deepscale {
namespace {

// A few hundredths of a second on each rank, at every start.
constexpr int64_t kTokensCheckedAtStart = 1 << 24;

Batch read_batch(const Dataset& data, int64_t rows, const std::function<int64_t(int64_t row)>& sample_of) {
  const int64_t width = data.sequence_length() + 1;
  Batch batch{torch::zeros({rows, width}, torch::kLong), torch::zeros({rows, width}, torch::kLong)};
  if (data.knows_records()) batch.positions = torch::ones({rows, width}, torch::kLong);
  for (int64_t row = 0; row < rows; ++row) {
    const auto row_of = [&](const torch::Tensor& all) {
      return std::span(all.data_ptr<int64_t>() + row * width, width);
    };
    const int64_t sample = sample_of(row);
    if (sample >= data.samples()) continue;
    data.read(sample, row_of(batch.tokens), row_of(batch.mask));
    if (data.knows_records()) data.read_positions(sample, row_of(batch.positions));
  }
  return batch;
}

}  // namespace

void check_some_tokens(const Dataset& data, int rank, int ranks) {
  const Range part = share_of(data.tokens().size(), ranks, rank);
  data.tokens().check(part.begin, std::min(part.size(), kTokensCheckedAtStart));
}

Batch training_batch(const Dataset& data, const TrainSpec& spec, int data_rank, int64_t step) {
  const int64_t rows = spec.global_batch_size / spec.layout.data;
  Batch batch = read_batch(data, rows, [&](int64_t row) {
    return sample_index(spec, data.samples(), step, data_rank * rows + row);
  });
  if (!data.has_mask()) batch.mask = torch::Tensor();
  return batch;
}

Batch validation_batch(const Dataset& data, const TrainSpec& spec, int data_rank, int64_t first) {
  const int64_t samples = std::min(spec.global_batch_size, data.samples() - first);
  const int64_t rows = (samples + spec.layout.data - 1) / spec.layout.data;
  return read_batch(data, rows, [&](int64_t row) { return first + data_rank * rows + row; });
}

}  // namespace deepscale
