#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/json.h"
#include "core/layout/grid.h"

namespace deepscale {

struct DataSpec {
  std::string path;
  std::optional<int64_t> sequence_length;  ///< Absent: the model's context, up to 2048.
  bool shuffle = true;
};

struct OptimizerSpec {
  double lr = 3e-4;
  std::array<double, 2> betas = {0.9, 0.95};
  double eps = 1e-8;
  double weight_decay = 0.1;
  double clip_norm = 1.0;           ///< 0 turns clipping off.
  std::string schedule = "cosine";  ///< Or "constant", "linear".
  int64_t warmup_steps = 0;
};

enum class Precision { kFp32, kBf16 };

/// `spec.train`: what the built-in trainer is to do.
struct TrainSpec {
  Json model;  ///< A folder or a preset's name, or the fields of a config.json.
  Layout layout;
  DataSpec data;
  int64_t steps = 0;
  int64_t global_batch_size = 0;
  int64_t micro_batch_size = 1;
  OptimizerSpec optimizer;
  std::optional<Precision> precision;  ///< Absent: bf16 on GPUs, fp32 on CPUs.
  int64_t checkpoint_every_steps = 100;
  int64_t checkpoints_kept = 3;
  int64_t seed = 0;
  bool force_resume = false;
};

/// Reads `spec.parallelism` for a job of `ranks` ranks. Throws InputError.
Layout parse_layout(const Json& parallelism, int ranks);

/// Reads and checks `spec.train`. Throws InputError.
TrainSpec parse_train_spec(const Json& train, const Layout& layout);

}  // namespace deepscale
