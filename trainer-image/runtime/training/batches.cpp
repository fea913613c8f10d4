#include "deepscale/training/batches.h"

#include "core/error.h"
#include "core/format.h"
#include "core/text.h"
#include "core/training/schedule.h"

namespace deepscale {
namespace {

// A few hundredths of a second on each rank, at every start.
constexpr int64_t kTokensCheckedAtStart = 1 << 24;

}  // namespace

Batches::Batches(const TrainSpec& spec, const ModelConfig& model, int rank, int ranks)
    : spec_(spec),
      file_(spec.data.path, model.vocabulary),
      length_(deepscale::sequence_length(spec, model)),
      samples_((file_.size() - 1) / length_),
      share_(spec.global_batch_size / ranks),
      first_slot_(share_ * rank) {
  if (samples_ < 1) {
    throw InputError(
        formatted("{}: has {}, and one sample needs {}. Give more data, or lower "
                  "train.data.sequenceLength",
                  spec.data.path, count_of(file_.size(), "token"), length_ + 1));
  }
  const int64_t part = (file_.size() + ranks - 1) / ranks;
  file_.check(part * rank, std::min({part, file_.size() - part * rank, kTokensCheckedAtStart}));
}

torch::Tensor Batches::micro_batch(int64_t step, int64_t index) const {
  torch::Tensor tokens = torch::empty({spec_.micro_batch_size, length_ + 1}, torch::kLong);
  for (int64_t row = 0; row < spec_.micro_batch_size; ++row) {
    const int64_t sample =
        sample_index(spec_, samples_, step, first_slot_ + index * spec_.micro_batch_size + row);
    file_.read(sample * length_, std::span(tokens[row].data_ptr<int64_t>(), length_ + 1));
  }
  return tokens;
}

}  // namespace deepscale
