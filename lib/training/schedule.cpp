#include "lib/training/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "lib/base/random.h"

namespace deepscale {
namespace {

double rate_on_curve(const OptimizerSpec& optimizer, int64_t update, int64_t steps) {
  const DeepSpeedCurve& curve = *optimizer.curve;
  const auto between = [&](double low, double share) { return low + (optimizer.lr - low) * share; };
  // DeepSpeed's counter starts at -1 and moves after an update.
  const auto count = static_cast<double>(update - 2);
  const auto warmup = static_cast<double>(std::max<int64_t>(2, optimizer.warmup_steps));
  const auto total = static_cast<double>(curve.total_steps > 0 ? curve.total_steps : steps);
  const double decay = std::max(1.0, total - warmup);
  if (count < 0) return optimizer.schedule == "cosine" ? 0 : curve.start_lr;
  if (count < warmup) {
    return between(curve.start_lr,
                   curve.is_logarithmic ? std::log(count + 1) / std::log(warmup) : count / warmup);
  }
  if (total == 0 || optimizer.schedule == "constant") return optimizer.lr;
  if (optimizer.schedule == "linear") return between(curve.end_lr, std::max(0.0, (total - count) / decay));
  const double done = std::min(1.0, (count - warmup + 1) / decay);
  return between(curve.end_lr, (1 + std::cos(std::numbers::pi * done)) / 2);
}

double rate_on_schedule(const OptimizerSpec& optimizer, int64_t step, int64_t steps) {
  const int64_t warmup = optimizer.warmup_steps;
  if (step <= warmup) return optimizer.lr * step / warmup;
  if (steps == 0 || optimizer.schedule == "constant") return optimizer.lr;
  const int64_t decay_steps = optimizer.decay_steps > 0 ? optimizer.decay_steps : (steps + 9) / 10;
  const int64_t before = optimizer.schedule == "wsd" ? std::max(warmup, steps - decay_steps) : warmup;
  const double done =
      std::clamp(static_cast<double>(step - 1 - before) / std::max<int64_t>(1, steps - before), 0.0, 1.0);
  const double span = optimizer.lr - optimizer.min_lr;
  return optimizer.min_lr + (optimizer.schedule == "cosine"
                                 ? span * (1 + std::cos(std::numbers::pi * done)) / 2
                                 : span * (1 - done));
}

}  // namespace

double learning_rate(const OptimizerSpec& optimizer, int64_t step, int64_t steps, int64_t skipped) {
  return std::max(optimizer.min_lr, optimizer.curve ? rate_on_curve(optimizer, step - skipped, steps)
                                                    : rate_on_schedule(optimizer, step, steps));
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
