#pragma once

#include <torch/types.h>

#include "core/job/train_spec.h"
#include "core/model/config.h"
#include "formats/tensors/token_file.h"

namespace deepscale {

/// One rank's share of each step's samples.
class Batches {
 public:
  /// Throws InputError if the data is unusable. Tokens are checked against the vocabulary here as far as
  /// that is quick, and in any case when they are read.
  Batches(const TrainSpec& spec, const ModelConfig& model, int rank, int ranks);

  const TokenFile& file() const { return file_; }
  int64_t sequence_length() const { return length_; }
  int64_t micro_batches_per_step() const { return share_ / spec_.micro_batch_size; }

  /// Tokens of shape [micro-batch size, sequence length + 1]: the inputs, and shifted by one the targets.
  torch::Tensor micro_batch(int64_t step, int64_t index) const;

 private:
  TrainSpec spec_;
  TokenFile file_;
  int64_t length_;
  int64_t samples_;
  int64_t share_;
  int64_t first_slot_;
};

}  // namespace deepscale
