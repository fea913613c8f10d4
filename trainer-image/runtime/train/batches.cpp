#include "trainer-image/runtime/train/batches.h"

#include "lib/model/box.h"

namespace deepscale {
namespace {

// A few hundredths of a second on each rank, at every start.
constexpr int64_t kTokensCheckedAtStart = 1 << 24;

/// Rows from `filled` on are masked.
Batch read_batch(const TrainingData& data, int64_t rows, int64_t filled,
                 const std::function<TrainingData::Sample(int64_t row)>& sample_of) {
  const int64_t width = data.sequence_length() + 1;
  Batch batch{torch::zeros({rows, width}, torch::kLong), torch::zeros({rows, width}, torch::kLong)};
  if (data.knows_records()) batch.positions = torch::ones({rows, width}, torch::kLong);
  for (int64_t row = 0; row < std::min(rows, filled); ++row) {
    const auto row_of = [&](const torch::Tensor& all) {
      return std::span(all.data_ptr<int64_t>() + row * width, width);
    };
    const auto [file, sample] = sample_of(row);
    file->read(sample, row_of(batch.tokens), row_of(batch.mask));
    if (batch.positions.defined()) file->read_positions(sample, row_of(batch.positions));
  }
  return batch;
}

}  // namespace

void check_some_tokens(const TrainingData& data, int rank, int ranks) {
  for (const auto& file : data.files()) {
    const Range part = share_of(file->tokens().size(), ranks, rank);
    file->tokens().check(part.begin, std::min(part.size(), kTokensCheckedAtStart / std::ssize(data.files())));
  }
}

Batch training_batch(const TrainingData& data, const TrainSpec& spec, int data_rank, int64_t step) {
  const int64_t rows = spec.global_batch_size / spec.layout.data;
  Batch batch = read_batch(data, rows, rows,
                           [&](int64_t row) { return data.drawn(spec, step, data_rank * rows + row); });
  if (!data.has_mask()) batch.mask = torch::Tensor();
  return batch;
}

Batch validation_batch(const TrainingData& data, const TrainSpec& spec, int data_rank, int64_t first) {
  const int64_t samples = std::min(spec.global_batch_size, data.samples() - first);
  const int64_t rows = (samples + spec.layout.data - 1) / spec.layout.data;
  const int64_t own = first + data_rank * rows;
  return read_batch(data, rows, data.samples() - own, [&](int64_t row) { return data.in_order(own + row); });
}

}  // namespace deepscale
