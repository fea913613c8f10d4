#include "lib/training/warmup.h"

#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale {

std::string warmup_warning(const TrainingOptions& options) {
  if (options.steps == 0 || options.optimizer.warmup_steps <= options.steps) return "";
  return formatted(
      "the warm-up of {} steps is longer than the run of {}, so the learning rate never reaches {:g}. Lower "
      "{}",
      options.optimizer.warmup_steps, count_of(options.steps, "step"), options.optimizer.lr,
      options.optimizer.curve ? "the DeepSpeed config's warmup_num_steps"
                              : "spec.train.optimizer.warmupSteps");
}

}  // namespace deepscale
