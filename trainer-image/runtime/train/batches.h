#pragma once

#include <torch/types.h>

#include "lib/formats/tensors/training_data.h"
#include "lib/training/train_spec.h"

namespace deepscale {

/// As LLMTrainer takes them.
struct Batch {
  torch::Tensor tokens;
  torch::Tensor mask;
  torch::Tensor positions;
};

/// Checks as much of the data against the vocabulary as is quick, each rank another part. The rest is checked
/// when it is read. Throws InputError.
void check_some_tokens(const TrainingData& data, int rank, int ranks);

/// One data-parallel rank's share of the samples of `step`.
Batch training_batch(const TrainingData& data, const TrainSpec& spec, int data_rank, int64_t step);

/// Its share of the global batch that starts at sample `first`, in order. Rows past the end are masked.
Batch validation_batch(const TrainingData& data, const TrainSpec& spec, int data_rank, int64_t first);

}  // namespace deepscale
