#pragma once

#include <optional>
#include <string>

#include "lib/base/json.h"
#include "lib/training/data_spec.h"
#include "lib/training/memory_copy.h"
#include "lib/training/options.h"

namespace deepscale {

/// `spec.train`: what the built-in trainer is to do.
struct TrainSpec : TrainingOptions {
  Json model;  ///< A folder or a preset's name, or the fields of a config.json.
  DataSpec data;
  int64_t epochs = 0;  ///< If it is given, `steps` is 0 until the data's size is known.
  int64_t checkpoint_every_steps = 100;
  int64_t checkpoints_kept = 3;
  bool keeps_best = false;
  MemoryCopy memory_copy = MemoryCopy::kAuto;
  std::optional<Precision> export_type;  ///< Absent: the type that the model came in.
  bool is_micro_batch_open = false;      ///< The job names none, so on a GPU the planner chooses.
  bool force_resume = false;
  /// A DeepSpeed config that only the pods can read will settle the batch, optimizer, precision and ZeRO.
  bool awaits_deepspeed_config = false;
};

class Fields;

/// Reads the `betas` of an optimizer's fields. Throws InputError.
std::array<double, 2> parse_betas(const Fields& optimizer, const std::array<double, 2>& fallback);

/// From "fp32", "bf16" or "fp16".
std::optional<Precision> precision_named(std::string_view name);

/// Reads `spec.parallelism` for a job of `ranks` ranks. Throws InputError, with a layout that suits any
/// `train`.
Layout parse_layout(const Json& parallelism, int ranks, const Json& train = {});

/// Reads and checks `spec.train`. Throws InputError.
TrainSpec parse_train_spec(const Json& train, const Layout& layout);

}  // namespace deepscale
