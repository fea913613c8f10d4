#include "core/training/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/training/random.h"

namespace deepscale {

double learning_rate(const OptimizerSpec& optimizer, int64_t step, int64_t steps) {
  const int64_t warmup = optimizer.warmup_steps;
  if (step <= warmup) return optimizer.lr * step / warmup;
  if (steps == 0) return optimizer.lr;
  const double done =
      std::min(1.0, static_cast<double>(step - 1 - warmup) / std::max<int64_t>(1, steps - warmup));
  if (optimizer.schedule == "linear") return optimizer.lr * (1 - done);
  if (optimizer.schedule == "cosine") return optimizer.lr * (1 + std::cos(std::numbers::pi * done)) / 2;
  return optimizer.lr;
}

int64_t sample_index(const TrainSpec& spec, int64_t samples, int64_t step, int64_t slot) {
  const int64_t position = (step - 1) * spec.global_batch_size + slot;
  if (!spec.data.shuffle) return position % samples;
  const uint64_t epoch_stream = random_bits(random_stream(spec.seed, "shuffle"), position / samples);
  return static_cast<int64_t>(random_permutation(epoch_stream, samples, position % samples));
}

int64_t step_count(const TrainSpec& spec, int64_t samples) {
  if (spec.epochs == 0) return spec.steps;
  const double steps = std::ceil(static_cast<double>(spec.epochs) * samples / spec.global_batch_size);
  return static_cast<int64_t>(std::min<double>(steps, INT32_MAX));
}

}  // namespace deepscale
